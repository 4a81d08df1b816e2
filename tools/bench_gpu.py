"""bench_gpu.py COSMOS DIR PART: time cosmos beside diffusers on a GPU, for scripts/gpu-check.sh.

The parts are weights, which writes the 2B checkpoints to DIR with random values, and image, clip,
sparse, int8, memory and profile, which use them. Each result is a line of three fields between tabs:
what, a verdict and the figures.

With no GPU for PyTorch it rehearses: the same steps on the tiny test models, whose figures mean nothing.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import bench
import fullsize
import numpy as np
import reference
import torch
from PIL import Image
from tokenizers import Tokenizer
from torch.nn.attention import SDPBackend, sdpa_kernel

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"
REAL = torch.cuda.is_available()
DEVICE = "cuda" if REAL else "cpu"
BACKENDS = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION] if REAL else [SDPBackend.MATH]
DEFAULT_PASSES = 72  # 35 steps and a last estimate, with guidance
CARD = 12e9  # bytes
LEVELS = 8  # of 255. Two bf16 runs of a few steps differ by a level or two, and unrelated pictures by some 40.


def shortened(prompt: str, tokens: int = 110) -> str:
    """Cut a prompt to about the tokens that T5's vocabulary would make of it all. The test one makes far more."""
    tokenizer, words = Tokenizer.from_file(str(TESTDATA / "tokenizer/tokenizer.json")), prompt.split()
    while len(tokenizer.encode(" ".join(words)).ids) > tokens:
        words.pop()
    return " ".join(words)


PROMPT, NEGATIVE = shortened(bench.PROMPT), shortened(bench.NEGATIVE)


@dataclass(frozen=True)
class Job:
    task: str
    width: int
    height: int
    frames: int
    steps: int
    guidance: float


IMAGE = Job("txt2img", 1360, 768, 1, 35, 7) if REAL else Job("txt2img", 48, 32, 1, 6, 7)
CLIP = Job("video2world", 1280, 704, 93, 5, 1) if REAL else Job("video2world", 48, 32, 9, 5, 1)


@dataclass
class Run:
    pixels: np.ndarray
    seconds: dict[str, float]
    log: str = ""
    peak: float = 0  # bytes on the GPU, the context included


def row(what: str, verdict: str, figures: str) -> None:
    print(what, verdict if REAL or verdict == "FAILED" else "rehearsed", figures, sep="\t", flush=True)


def goal(met: bool) -> str:
    return "met" if met else "missed"


def free_bytes() -> float:
    return torch.cuda.mem_get_info()[0] if REAL else 0


def now() -> float:
    if REAL:
        torch.cuda.synchronize()
    return time.perf_counter()


def first_frame(job: Job) -> Image.Image:
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (job.height, job.width, 3), dtype=np.uint8))


@dataclass
class Bench:
    cosmos: str
    root: Path

    def ours(self, job: Job, *more: str, debug: str = "") -> Run:
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
            flags = f"--device cuda --recipe diffusers --quiet --json --width {job.width} --height {job.height}"
            flags += f" --steps {job.steps} --guidance-scale {job.guidance}"
            command = [self.cosmos, "gen", job.task, *flags.split(), "--model", str(self.root / job.task), *more]
            command += ["--prompt", PROMPT, "--negative-prompt", NEGATIVE, "-o", f"{scratch}/out/"]
            if job.frames > 1:
                first_frame(job).save(f"{scratch}/first.png")
                command += ["--image", f"{scratch}/first.png", "--num-frames", str(job.frames)]
            env = os.environ | {"COSMOS_CUDA_DEBUG": debug, "COSMOS_PROMPT_CACHE_MIB": "0"}
            before = least = free_bytes()
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=env) as process:
                while process.poll() is None:
                    least = min(least, free_bytes())
                    time.sleep(0.05)
                output = process.communicate()[0]
            log.seek(0)
            said = log.read()
            if process.returncode != 0:
                raise RuntimeError(said[-1000:])
            for line in said.splitlines():
                if " cannot run " in line:
                    row(f"{job.task}: no kernel steps down", "FAILED", line[:300])
            pixels = np.stack([np.asarray(Image.open(path)) for path in sorted(Path(scratch, "out").glob("*.png"))])
            return Run(pixels, json.loads(output)["seconds"], said, before - least)

    def theirs(self, job: Job, pipe: Any, backend: SDPBackend, decode: bool = True) -> Run:
        passes: list[float] = []
        forward = pipe.transformer.forward

        # Only the transformer is held to the backend: the VAE's head is too wide for any fused kernel.
        @functools.wraps(forward)
        def timed(*args: Any, **kwargs: Any) -> Any:
            start = now() if job.frames > 1 else 0  # the image is timed as a whole, and must not be slowed
            with sdpa_kernel(backend):
                result = forward(*args, **kwargs)
            passes.append(now() - start if job.frames > 1 else 0)
            return result

        video = {"image": first_frame(job), "num_frames": job.frames} if job.frames > 1 else {}
        pipe.transformer.forward, start = timed, now()
        try:
            frames = pipe(
                prompt=PROMPT,
                negative_prompt=NEGATIVE,
                width=job.width,
                height=job.height,
                num_inference_steps=job.steps,
                guidance_scale=job.guidance,
                generator=torch.Generator().manual_seed(0),
                output_type="pil" if decode else "latent",
                return_dict=False,
                **video,
            )[0]
        finally:
            pipe.transformer.forward = forward
        seconds = {"total": now() - start, "pass": min(passes)}
        return Run(np.stack(frames[0] if video else frames) if decode else np.empty(0), seconds)

    def pipeline(self, job: Job) -> Any:
        pipe = reference.pipeline(self.root, job.task, torch.bfloat16).to(DEVICE)
        # So that the posterior's noise is drawn in float32, as cosmos draws it.
        pipe.vae.quant_conv.register_forward_hook(lambda _module, _inputs, moments: moments.float())
        return pipe

    def weights(self) -> None:
        if REAL:
            with torch.device(DEVICE):
                fullsize.write_checkpoints(self.root, TESTDATA / "tokenizer")

    def image(self) -> None:
        short = replace(IMAGE, steps=5, guidance=1)
        # "Once loaded" includes T5, which diffusers too keeps on the GPU.
        seconds, ours = self.ours(IMAGE, "--warmup", "1", "--t5-ws-percentage", "100").seconds, self.ours(short)
        total, stages = seconds["total"], ", ".join(f"{name} {s:.2f}" for name, s in seconds.items() if s > 0)
        row("image in 2.6 s", goal(total <= 2.6), f"seconds: {stages}")

        pipe, times = self.pipeline(IMAGE), {}
        for backend in BACKENDS:
            theirs = self.theirs(short, pipe, backend)  # also the warm-up
            times[backend.name] = self.theirs(IMAGE, pipe, backend).seconds["total"]
        compare("image", total, times, 1.3)
        agree("image", ours, theirs)

    def clip(self) -> None:
        ours = self.ours(CLIP, "--warmup", "1")
        seconds = ours.seconds
        one = seconds["transformer"] / (CLIP.steps - 1)  # cosmos skips the last step, which changes nothing
        row("clip", "measured", f"a pass takes {one:.2f} s, and decoding {seconds['vae']:.1f} s")

        pipe = self.pipeline(CLIP)
        theirs = self.theirs(CLIP, pipe, BACKENDS[0])
        agree("clip", ours, theirs)
        times = {BACKENDS[0].name: theirs.seconds["pass"]}
        for backend in BACKENDS[1:]:
            times[backend.name] = self.theirs(replace(CLIP, steps=2), pipe, backend, decode=False).seconds["pass"]
        compare("a pass of the clip", one, times, 1.1)

    def sparse(self) -> None:
        """The default clip's time is worked out from a few passes, since all of them would use up the budget."""
        config = json.loads((self.root / CLIP.task / "transformer/config.json").read_text(encoding="utf-8"))
        if config["num_layers"] != 28:
            row("sparse clip", "skipped", "the mask is for 2B's 28 blocks")
            return
        run = self.ours(CLIP, "--attention", "natten", "--warmup", "1")
        one = run.seconds["transformer"] / (CLIP.steps - 1)
        whole = run.seconds["total"] - run.seconds["transformer"] + DEFAULT_PASSES * one
        figures = f"a pass takes {one:.2f} s, so {DEFAULT_PASSES} and the rest take {whole:.0f} s"
        row("sparse clip in 75 s", goal(whole <= 75), figures)

    def int8(self) -> None:
        """Time the transformer with and without 8-bit products. The first run of each checks their bits."""
        for job in (replace(IMAGE, steps=5), replace(CLIP, steps=3)):
            exact, rounded = (self.ours(job, "--warmup", "1", "--quantize", mode) for mode in ("none", "int8"))
            slow, fast = exact.seconds["transformer"], rounded.seconds["transformer"]
            figures = f"{slow / fast:.2f}x bf16: {fast:.2f} s against {slow:.2f} s"
            row(f"{job.task} in int8", "measured", f"{figures}; {levels_apart(rounded, exact):.2f} levels of 255 apart")

    def memory(self) -> None:
        """Take all of the GPU but a small card's worth, and forbid cosmos to stream the transformer."""
        ballast = torch.empty(max(int(free_bytes() - CARD), 0), dtype=torch.uint8, device=DEVICE)
        for job in (IMAGE, CLIP):
            run = self.ours(replace(job, steps=2, guidance=7), "--ws=false")
            row(f"{job.task} in 12 GB", goal(run.peak <= CARD), f"{run.peak / 1e9:.1f} GB at most")
        del ballast

    def profile(self) -> None:
        """Print to standard error where the GPU's time goes, in one pass and the rest of a job."""
        for job in (IMAGE, CLIP):
            times: dict[str, Any] = Counter()
            for line in self.ours(replace(job, steps=2, guidance=1), debug="unchecked,trace").log.splitlines():
                if line.startswith("trace\t"):
                    _, took, step = line.split("\t", 2)
                    times[step] += float(took.removesuffix(" ms"))
            print(f"\n{job.task}: {sum(times.values()):.1f} ms", file=sys.stderr)
            for step in sorted(times, key=lambda step: -times[step])[:40]:
                print(f"{times[step]:10.2f} ms\t{step}", file=sys.stderr, flush=True)
            row(f"{job.task} by operator", "measured", "see profile.log")


def compare(what: str, ours: float, theirs: dict[str, float], least: float) -> None:
    ratio = min(theirs.values()) / ours
    times = ", ".join(f"{seconds:.2f} s with {name}" for name, seconds in theirs.items())
    row(f"{what} at {least}x diffusers", goal(ratio >= least), f"{ratio:.2f}x: {ours:.2f} s against {times}")


def levels_apart(ours: Run, theirs: Run) -> float:
    return float(np.mean([np.abs(a.astype(int) - b).mean() for a, b in zip(ours.pixels, theirs.pixels, strict=True)]))


def agree(what: str, ours: Run, theirs: Run) -> None:
    off = levels_apart(ours, theirs)
    figures = f"{off:.2f} levels of 255 apart, limit {LEVELS}"
    row(f"{what} agrees with diffusers", "passed" if off <= LEVELS else "FAILED", figures)


def main() -> None:
    if len(sys.argv) != 4 or sys.argv[3] not in ("weights", "image", "clip", "sparse", "int8", "memory", "profile"):
        sys.exit(__doc__)
    getattr(Bench(sys.argv[1], Path(sys.argv[2]) if REAL else TESTDATA / "models"), sys.argv[3])()


if __name__ == "__main__":
    main()
