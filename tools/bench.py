"""bench.py COSMOS DIR: time cosmos beside diffusers, both in bf16, on the output of fullsize.py.

The job is a 512x512 image of 8 steps, with two prompts of about 100 tokens. cosmos is timed as a
whole process, and diffusers for its generation alone. Both find the weights in the page cache.
"""

import json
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


def run_cosmos(cosmos: str, root: Path) -> tuple[dict[str, float], np.ndarray]:
    with tempfile.TemporaryDirectory() as scratch:
        flags = f"--recipe diffusers --precision bf16 --width {SIDE} --height {SIDE} --steps {STEPS} --quiet --json"
        command = [cosmos, "gen", "txt2img", *flags.split(), "--guidance-scale", str(GUIDANCE), "--model", str(root)]
        command += ["--prompt", PROMPT, "--negative-prompt", NEGATIVE, "-o", f"{scratch}/out.png"]
        start, peak = time.perf_counter(), 0
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            while process.poll() is None:
                peak = max(peak, anonymous_bytes(process.pid))
                time.sleep(0.05)
            total = time.perf_counter() - start
            if process.returncode != 0:
                sys.exit("cosmos failed")
            result = json.loads(process.communicate()[0])
        print(f"cosmos: {result['device']}; peak memory other than mapped weights {peak / 2**20:.0f} MiB", flush=True)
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


@torch.no_grad()
def float32_pass(root: Path) -> float:
    """Without bf16 instructions PyTorch is faster in float32, but the whole pipeline then takes 27 GB."""
    model = diffusers.CosmosTransformer3DModel.from_pretrained(root / "txt2img/transformer")
    reference.transformer_pass(model, "txt2img", (1, 2, 2))
    start = time.perf_counter()
    reference.transformer_pass(model, "txt2img", (1, SIDE // 8, SIDE // 8))
    return time.perf_counter() - start


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    root = Path(sys.argv[2])
    warm_page_cache(root / "txt2img")
    ours, our_image = run_cosmos(sys.argv[1], root)
    theirs, their_image = run_diffusers(root)

    print("\n| Stage | diffusers | cosmos | Ratio |\n|---|---|---|---|")
    for stage in (*STAGES, "total"):
        print(f"| {stage} | {theirs[stage]:.1f} s | {ours[stage]:.1f} s | {theirs[stage] / ours[stage]:.2f}x |")
    print(f"\nThe two images differ by {np.abs(our_image - their_image).mean():.1f} levels of 255 on average.")
    # cosmos skips the last step, which changes nothing.
    one = {"cosmos": ours["transformer"] / (2 * STEPS - 2), "diffusers": theirs["transformer"] / (2 * STEPS)}
    one["diffusers in float32"] = float32_pass(root)
    print("One transformer pass:", ", ".join(f"{name} {seconds:.1f} s" for name, seconds in one.items()))


if __name__ == "__main__":
    main()
