"""bench.py COSMOS DIR [PART...]: time cosmos beside diffusers, on the output of fullsize.py.

The parts are image, clip and pass, and on request int8, which is the image with and without --quantize int8, and exact,
which sets one pass beside that of the older cosmos that the variable BEFORE names.
The variable STEPS, 2 or more, shortens the image and the clip. Their times are then also scaled to the full steps.
On a job, cosmos is timed as a whole process with an empty cache, and diffusers for its generation alone,
torch.compile's compilation left out. Both find the weights in the page cache.
In int8, cosmos also runs a second time, with its rounded weights and their hashes in the cache, but not its prompts.
The compiled peer runs on the image and the pass.
Both run in bf16 if the processor has it. If not, they run in float32, where PyTorch is several times faster.
The variable PRECISION, bf16 or fp32, overrides that.
"""

import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import reference
import torch
from PIL import Image

PICTURE = Path(__file__).resolve().parent.parent / "testdata/frames/f4.png"
HAS_BF16 = any(has for feature, has in torch.cpu.get_capabilities().items() if "bf16" in feature)
PRECISION = os.environ.get("PRECISION", "bf16" if HAS_BF16 else "fp32")
DTYPE = {"bf16": torch.bfloat16, "fp32": torch.float32}[PRECISION]
PEERS = {"diffusers": False, "diffusers, blocks compiled": True}
STAGES = ("t5", "vae_encoder", "transformer", "vae")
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
    for path in folder.glob("*/*.safetensors"):
        with path.open("rb") as file:
            while file.read(1 << 24):
                pass


def anonymous_bytes(pid: int) -> int:
    """A process's resident memory other than mapped files."""
    lines = Path(f"/proc/{pid}/status").read_text(encoding="utf-8").splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("RssAnon"))


@dataclass
class Job:
    task: str
    width: int
    height: int
    steps: int
    frames: int = 1
    guidance: int = 7


@dataclass
class Run:
    seconds: dict[str, float]
    pixels: np.ndarray  # of the last frame


IMAGE, CLIP = Job("txt2img", 512, 512, 8), Job("video2world", 320, 192, 6, 17)


def run_cosmos(cosmos: str, root: Path, job: Job, *extra: str, cache: str = "") -> Run:
    flags = f"--width {job.width} --height {job.height} --steps {job.steps} --guidance-scale {job.guidance}".split()
    flags += ["--model", str(root), "--prompt", PROMPT, "--negative-prompt", NEGATIVE, *extra]
    if job.frames > 1:
        flags += ["--image", str(PICTURE), "--num-frames", str(job.frames)]
    warm_page_cache(root / job.task)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(COSMOS_CACHE_DIR=cache or f"{scratch}/cache", COSMOS_PROMPT_CACHE_MIB="0")
        flags += ["-o", f"{scratch}/out/", "--recipe", "diffusers", "--precision", PRECISION, "--quiet", "--json"]
        start, peak = time.perf_counter(), 0
        with subprocess.Popen([cosmos, "gen", job.task, "--device", "cpu", *flags], stdout=subprocess.PIPE) as process:
            while process.poll() is None:
                peak = max(peak, anonymous_bytes(process.pid))
                time.sleep(0.05)
            total = time.perf_counter() - start
            if process.returncode != 0:
                sys.exit("cosmos failed")
            result = json.loads(process.communicate()[0])
        print(f"cosmos on {result['device']}, {job}: {total:.1f} s, {peak >> 20} MiB besides weights", flush=True)
        last = max(Path(result["output"]).glob("*.png"))
        return Run(result["seconds"] | {"total": total}, np.asarray(Image.open(last), dtype=int))


def compile_blocks(model: Any, run: Callable[[], object]) -> None:
    """The blocks share one compilation, so a run with the first alone gets it out of the way."""
    blocks = model.transformer_blocks
    for block in blocks:
        block.compile(dynamic=False)
    model.transformer_blocks = blocks[:1]
    run()
    model.transformer_blocks = blocks


def widen_off_the_clock(model: Any, seconds: dict[str, float]) -> None:
    """T5 in float32 would take 19 GB, so the block that is running is copied into one set of float32 weights."""
    room: dict[str, torch.Tensor] = {}

    def widen(block: torch.nn.Module, *_: object) -> None:
        start = time.perf_counter()
        for name, weight in block.named_parameters():
            weight.data = room.setdefault(name, torch.empty(weight.shape)).copy_(stored[weight])
        seconds["t5"] -= time.perf_counter() - start

    stored = {weight: weight.data for weight in model.encoder.block.parameters()}
    for module in (model.shared, model.encoder.final_layer_norm):
        module.float()
    for block in model.encoder.block:
        block.register_forward_pre_hook(widen)


@torch.no_grad()
def encode_prompts(pipe: Any, seconds: dict[str, float]) -> dict[str, torch.Tensor]:
    """T5 then leaves, to make room for the transformer in float32."""
    if PRECISION == "fp32":
        widen_off_the_clock(pipe.text_encoder, seconds)
    print("prompts of", *(len(pipe.tokenizer(text).input_ids) for text in (PROMPT, NEGATIVE)), "tokens", flush=True)
    start = time.perf_counter()
    prompt, negative = pipe.encode_prompt(PROMPT, NEGATIVE)
    seconds["t5"] += time.perf_counter() - start
    pipe.text_encoder = None
    gc.collect()
    return {"prompt_embeds": prompt, "negative_prompt_embeds": negative}


def run_diffusers(root: Path, job: Job, compiled: bool) -> Run:
    warm_page_cache(root / job.task)
    seconds: Any = Counter()
    pipe = reference.pipeline(root, job.task, torch.bfloat16)
    embeds = encode_prompts(pipe, seconds)
    if PRECISION == "fp32":
        pipe.transformer.float()
        pipe.vae.float()
    generate = partial(pipe, **embeds, width=job.width, height=job.height, guidance_scale=job.guidance)
    if job.frames > 1:
        generate = partial(generate, image=Image.open(PICTURE).convert("RGB"), num_frames=job.frames)
    if compiled:
        compile_blocks(pipe.transformer, partial(generate, num_inference_steps=2, output_type="latent"))

    modules = (pipe.vae.encoder, pipe.transformer, pipe.vae.decoder)
    for stage, module in zip(STAGES[1:], modules, strict=True):
        module.register_forward_pre_hook(lambda *_, stage=stage: seconds.update({stage: -time.perf_counter()}))
        module.register_forward_hook(lambda *_, stage=stage: seconds.update({stage: time.perf_counter()}))
    noise, start = torch.Generator().manual_seed(0), time.perf_counter()
    out = generate(num_inference_steps=job.steps, generator=noise)
    seconds["total"] = seconds["t5"] + time.perf_counter() - start
    return Run(dict(seconds), np.asarray(out.frames[0][-1] if job.frames > 1 else out.images[0], dtype=int))


@torch.no_grad()
def diffusers_pass(root: Path, job: Job, compiled: bool) -> float:
    model = diffusers.CosmosTransformer3DModel.from_pretrained(root / "txt2img/transformer", torch_dtype=DTYPE)
    x, text = torch.randn(1, 16, 1, job.height // 8, job.width // 8).to(DTYPE), torch.randn(1, 512, 1024).to(DTYPE)
    run = partial(model, x, torch.tensor([0.5]).to(DTYPE), text, padding_mask=torch.zeros_like(x[:, :1, 0]))
    if compiled:
        compile_blocks(model, run)
    for weight in model.parameters():
        weight.sum()  # reads it from the disk, if it is only mapped
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def apart(function: Callable[..., Any], *args: object) -> Any:
    """Call function in a process of its own, which gives back its memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def print_ratios(their_name: str, theirs: Run, our_name: str, ours: Run) -> None:
    print(f"\n| Stage | {their_name} | {our_name} | Ratio |\n|---|---|---|---|")
    for stage in [stage for stage in (*STAGES, "total") if stage in theirs.seconds]:
        peer, own = theirs.seconds[stage], ours.seconds[stage]
        print(f"| {stage} | {peer:.1f} s | {own:.1f} s | {peer / own:.2f}x |")
    print(f"\nThe pictures differ by {np.abs(ours.pixels - theirs.pixels).mean():.1f} levels of 255 on average.\n")


def shortened(job: Job) -> Job:
    return replace(job, steps=int(os.environ.get("STEPS") or job.steps))


def print_scaled(job: Job, theirs: Run, ours: Run) -> None:
    """Few steps flatter cosmos, which skips the last: its length is zero."""
    steps = shortened(job).steps
    if steps != job.steps:
        their_step, our_step = theirs.seconds["transformer"] / steps, ours.seconds["transformer"] / (steps - 1)
        peer = theirs.seconds["total"] + (job.steps - steps) * their_step
        own = ours.seconds["total"] + (job.steps - steps) * our_step
        print(f"One step: {their_step:.1f} s and {our_step:.1f} s, {their_step / our_step:.2f}x.")
        print(f"Scaled to {job.steps} steps: {peer:.0f} s and {own:.0f} s, {peer / own:.2f}x.")


def compare_jobs(cosmos: str, root: Path, job: Job, peers: dict[str, bool]) -> None:
    ours = run_cosmos(cosmos, root, shortened(job))
    for name, compiled in peers.items():
        theirs = apart(run_diffusers, root, shortened(job), compiled)
        print_ratios(name, theirs, "cosmos", ours)
        print_scaled(job, theirs, ours)


def compare_int8(cosmos: str, root: Path) -> None:
    job = shortened(IMAGE)
    theirs = apart(run_diffusers, root, job, False)
    with tempfile.TemporaryDirectory(dir=root) as cache:
        for turn in ("first", "second"):
            ours = run_cosmos(cosmos, root, job, "--quantize", "int8", cache=cache)
            print_ratios("diffusers", theirs, f"cosmos in int8, {turn} run", ours)
    print_scaled(IMAGE, theirs, ours)
    ours = run_cosmos(cosmos, root, job)
    print_ratios("diffusers", theirs, "cosmos", ours)
    print_scaled(IMAGE, theirs, ours)


def compare_releases(cosmos: str, root: Path) -> None:
    """They take turns, and the better of each one's two times counts."""
    job, stages = Job("txt2img", 512, 512, 2, guidance=1), ("t5", "transformer", "vae", "total")
    with tempfile.TemporaryDirectory(dir=root) as cache:
        runs = [run_cosmos(program, root, job, cache=cache) for program in (os.environ["BEFORE"], cosmos) * 2]
    best = [Run({s: min(run.seconds[s] for run in runs[i::2]) for s in stages}, runs[i].pixels) for i in range(2)]
    print_ratios("before", best[0], "now", best[1])


def compare_passes(cosmos: str, root: Path) -> None:
    """Two Euler steps with no guidance are one pass. The engines take turns, since a shared machine's speed wanders."""
    large, tenth = Job("txt2img", 1360, 768, 2, guidance=1), Job("txt2img", 384, 272, 2, guidance=1)

    def ours(job: Job) -> tuple[str, Job, float]:
        return "cosmos", job, run_cosmos(cosmos, root, job).seconds["transformer"]

    rows = [ours(tenth)]
    for name, compiled in PEERS.items():
        rows += [ours(large), (name, large, apart(diffusers_pass, root, large, compiled))]
    rows.append(ours(tenth))
    print("\n| One pass | Size | Time |\n|---|---|---|")
    for name, job, seconds in rows:
        print(f"| {name} | {job.width}x{job.height} | {seconds:.1f} s |")


def main() -> None:
    parts: dict[str, Callable[[str, Path], None]] = {
        "image": partial(compare_jobs, job=IMAGE, peers=PEERS),
        "clip": partial(compare_jobs, job=CLIP, peers={"diffusers": False}),
        "pass": compare_passes,
        "int8": compare_int8,
        "exact": compare_releases,
    }
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= set(parts):
        sys.exit(__doc__)
    versions = f"diffusers {diffusers.__version__}, PyTorch {torch.__version__}"
    print(f"{versions}, {torch.get_num_threads()} threads, {PRECISION}")
    for part in sys.argv[3:] or ("image", "clip", "pass"):
        parts[part](sys.argv[1], Path(sys.argv[2]))


if __name__ == "__main__":
    main()
