"""bench.py COSMOS DIR [pass] [job]: time cosmos beside diffusers, on the output of fullsize.py.

The job is a 512x512 image of 8 steps in bf16, with two prompts of about 100 tokens. cosmos is timed
as a whole process, and diffusers for its generation alone. The pass is one of that job's, in float32.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import reference
import torch
from PIL import Image

SIDE, STEPS, GUIDANCE = 512, 8, 7
STAGES = ("t5", "transformer", "vae")
PROMPT = (
    "A yellow robot arm in a bright warehouse lifts a red cardboard box from a slow conveyor belt and sets it "
    "on a wooden pallet. Behind it, tall steel shelves run into the distance under rows of white lamps. A small "
    "forklift waits by an open loading door, where the morning sun falls across the polished concrete floor. "
    "The camera stands at the height of a person and everything is in sharp focus, with natural colours and soft "
    "shadows on the ground."
)
NEGATIVE = (
    "A dark and grainy picture that is out of focus, with dull or garish colours and large blocks from heavy "
    "compression. The objects are bent and melt into each other, the lines of the room do not meet, and the light "
    "comes from nowhere. There are letters and logos over the scene, scratches and dust on the lens, and a thick "
    "black frame around the edge. It looks like a cheap drawing or an old computer game rather than a photograph."
)


def warm_page_cache(folder: Path) -> None:
    for path in folder.rglob("*.safetensors"):
        with path.open("rb") as file:
            while file.read(1 << 24):
                pass


def anonymous_bytes(pid: int) -> int:
    """A process's resident memory other than mapped files."""
    lines = Path(f"/proc/{pid}/status").read_text(encoding="utf-8").splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("RssAnon"))


def run_cosmos(cosmos: str, root: Path, job: list[str]) -> tuple[dict[str, float], np.ndarray]:
    with tempfile.TemporaryDirectory() as scratch:
        flags = f"--recipe diffusers --width {SIDE} --height {SIDE} --quiet --json".split()
        command = [cosmos, "gen", "txt2img", *flags, *job, "--model", str(root), "-o", f"{scratch}/out.png"]
        os.environ["COSMOS_CACHE_DIR"] = scratch  # no prompt is known beforehand
        start, peak = time.perf_counter(), 0
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            while process.poll() is None:
                peak = max(peak, anonymous_bytes(process.pid))
                time.sleep(0.05)
            total = time.perf_counter() - start
            if process.returncode != 0:
                sys.exit("cosmos failed")
            result = json.loads(process.communicate()[0])
        print(f"cosmos on {result['device']}: {total:.0f} s, {peak >> 20} MiB besides mapped weights", flush=True)
        return result["seconds"] | {"total": total}, np.asarray(Image.open(result["output"]), dtype=int)


def run_diffusers(root: Path) -> tuple[dict[str, float], np.ndarray]:
    pipe = reference.pipeline(root, "txt2img", torch.bfloat16)
    tokens = [len(pipe.tokenizer(text).input_ids) for text in (PROMPT, NEGATIVE)]
    print(f"diffusers {diffusers.__version__}, PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    print(f"prompts of {tokens[0]} and {tokens[1]} tokens", flush=True)
    seconds: dict[str, Any] = Counter()
    for stage, module in zip(STAGES, (pipe.text_encoder, pipe.transformer, pipe.vae.decoder), strict=True):
        module.register_forward_pre_hook(lambda *_, stage=stage: seconds.update({stage: -time.perf_counter()}))
        module.register_forward_hook(lambda *_, stage=stage: seconds.update({stage: time.perf_counter()}))

    start = time.perf_counter()
    image = pipe(
        prompt=PROMPT,
        negative_prompt=NEGATIVE,
        width=SIDE,
        height=SIDE,
        num_inference_steps=STEPS,
        guidance_scale=GUIDANCE,
        generator=torch.Generator().manual_seed(0),
    ).images[0]
    return dict(seconds) | {"total": time.perf_counter() - start}, np.asarray(image, dtype=int)


def compare_jobs(cosmos: str, root: Path) -> None:
    warm_page_cache(root / "txt2img")
    job = f"--precision bf16 --steps {STEPS} --guidance-scale {GUIDANCE}".split()
    ours, our_image = run_cosmos(cosmos, root, [*job, "--prompt", PROMPT, "--negative-prompt", NEGATIVE])
    theirs, their_image = run_diffusers(root)
    print("\n| Stage | diffusers | cosmos | Ratio |\n|---|---|---|---|")
    for stage in (*STAGES, "total"):
        print(f"| {stage} | {theirs[stage]:.1f} s | {ours[stage]:.1f} s | {theirs[stage] / ours[stage]:.2f}x |")
    print(f"\nThe two images differ by {np.abs(our_image - their_image).mean():.1f} levels of 255 on average.")


@torch.no_grad()
def compare_passes(cosmos: str, root: Path) -> None:
    """Without bf16 instructions PyTorch is far faster in float32, but its whole pipeline then takes 27 GB."""
    warm_page_cache(root / "txt2img/transformer")
    one_pass = ["--precision", "fp32", "--steps", "2", "--guidance-scale", "1", "--prompt", PROMPT]
    ours = run_cosmos(cosmos, root, one_pass)[0]["transformer"]
    model = diffusers.CosmosTransformer3DModel.from_pretrained(root / "txt2img/transformer")
    reference.transformer_pass(model, "txt2img", (1, 2, 2))
    start = time.perf_counter()
    reference.transformer_pass(model, "txt2img", (1, SIDE // 8, SIDE // 8))
    theirs = time.perf_counter() - start
    print(f"One transformer pass in float32: diffusers {theirs:.1f} s, cosmos {ours:.1f} s, {theirs / ours:.2f}x")


def main() -> None:
    parts = {"pass": compare_passes, "job": compare_jobs}
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= set(parts):
        sys.exit(__doc__)
    for part in sys.argv[3:] or parts:
        parts[part](sys.argv[1], Path(sys.argv[2]))


if __name__ == "__main__":
    main()
