"""bench_cosmos3.py COSMOS DIR [DEVICE]: time Cosmos3-Edge beside diffusers, on random weights that it keeps in DIR.

On the cpu, the default, the clip is 320x192x17 in 3 steps, and the goal is twice the speed in half the peak resident
memory, mapped weights included. cosmos is timed as a whole process, and diffusers for its generation alone.
On cuda the clip is 832x480x121 in 20 steps, both are timed once loaded, and the goal is 1.4 times the speed.
Each result is a line of three fields between tabs: what, a verdict and the figures.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import bench
import cosmos3
import fullsize_cosmos3
import numpy as np
import torch
from PIL import Image
from transformers import AutoTokenizer

# A rewritten prompt has about a thousand tokens. NVIDIA's negative prompt has 15 kB, so about three thousand.
PROMPT_TOKENS, NEGATIVE_TOKENS = 1000, 3000
LEVELS = 8  # of 255, between two runs in bf16


@dataclass
class Job:
    model: Path
    device: str
    width: int
    height: int
    frames: int
    steps: int

    def text(self, words: str, tokens: int) -> str:
        tokenizer = AutoTokenizer.from_pretrained(self.model / "text_tokenizer")
        return tokenizer.decode(tokenizer.encode(f"{words} " * 50, add_special_tokens=False)[:tokens])

    def texts(self) -> tuple[str, str]:
        return self.text(bench.PROMPT, PROMPT_TOKENS), self.text(bench.NEGATIVE, NEGATIVE_TOKENS)

    def picture(self) -> Image.Image:
        return Image.open(bench.PICTURE).convert("RGB").resize((self.width, self.height))

    def precision(self) -> str:
        return "bf16" if self.device == "cuda" else bench.PRECISION


@dataclass
class Run:
    seconds: float
    peak: float  # resident bytes on the host
    pixels: np.ndarray  # of the last frame


def run_cosmos(cosmos: str, job: Job) -> Run:
    prompt, negative = job.texts()
    with tempfile.TemporaryDirectory() as scratch:
        job.picture().save(f"{scratch}/first.png")
        flags = f"--device {job.device} --precision {job.precision()} --recipe diffusers --quiet --json"
        flags += f" --width {job.width} --height {job.height} --num-frames {job.frames} --steps {job.steps}"
        flags += " --warmup 1" if job.device == "cuda" else ""
        command = [cosmos, "gen", "video2world", *flags.split(), "--model", str(job.model), "-o", f"{scratch}/out/"]
        command += ["--image", f"{scratch}/first.png", "--prompt", prompt, "--negative-prompt", negative]
        start = time.perf_counter()
        done = subprocess.run(
            command, stdout=subprocess.PIPE, check=True, env=os.environ | {"COSMOS_PROMPT_CACHE_MIB": "0"}
        )
        seconds = json.loads(done.stdout)["seconds"]["total"] if job.device == "cuda" else time.perf_counter() - start
        pixels = np.asarray(Image.open(max(Path(scratch, "out").glob("*.png"))), dtype=int)
    return Run(seconds, 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, pixels)


def run_diffusers(job: Job) -> Run:
    pipe = cosmos3.pipeline(job.model, {"bf16": torch.bfloat16, "fp32": torch.float32}[job.precision()]).to(job.device)
    texts, size = job.texts(), {"width": job.width, "height": job.height, "num_frames": job.frames}
    for steps in (2, job.steps) if job.device == "cuda" else (job.steps,):
        noise, start = torch.Generator().manual_seed(0), time.perf_counter()
        frames = pipe(*texts, image=job.picture(), num_inference_steps=steps, generator=noise, **size).video
    seconds = time.perf_counter() - start
    return Run(seconds, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, np.asarray(frames[-1], dtype=int))


def write_checkpoint(job: Job) -> None:
    with torch.device(job.device):
        fullsize_cosmos3.write_checkpoint(job.model)


def main() -> None:
    if len(sys.argv) < 3 or sys.argv[3:] not in ([], ["cpu"], ["cuda"]):
        sys.exit(__doc__)
    model, on_gpu = Path(sys.argv[2], "txt2img"), sys.argv[3:] == ["cuda"]
    job, goal = (Job(model, "cuda", 832, 480, 121, 20), 1.4) if on_gpu else (Job(model, "cpu", 320, 192, 17, 3), 2)
    bench.apart(write_checkpoint, job)
    bench.warm_page_cache(model)
    ours, theirs = bench.apart(run_cosmos, sys.argv[1], job), bench.apart(run_diffusers, job)

    ratio, off = theirs.seconds / ours.seconds, np.abs(ours.pixels - theirs.pixels).mean()
    times = f"{ratio:.2f}x: {ours.seconds:.1f} s against {theirs.seconds:.1f} s, in {job.precision()}"
    print(f"Edge's clip at {goal}x diffusers", "met" if ratio >= goal else "missed", times, sep="\t")
    if not on_gpu:
        peaks = f"{ours.peak / 1e9:.1f} GB against {theirs.peak / 1e9:.1f} GB"
        print("Edge's clip in half the memory", "met" if 2 * ours.peak <= theirs.peak else "missed", peaks, sep="\t")
    levels = f"{off:.2f} levels of 255 apart, limit {LEVELS}"
    print("Edge's clip agrees with diffusers", "passed" if off <= LEVELS else "FAILED", levels, sep="\t")


if __name__ == "__main__":
    main()
