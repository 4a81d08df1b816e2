"""bench_costs.py COSMOS DIR: measure what should cost nothing, on the output of fullsize.py.

That is a longer clip's memory, a .pt file in place of a folder, and the wait after Ctrl-C.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

TOOLS = Path(__file__).resolve().parent
TESTDATA = TOOLS.parent / "testdata"


def decoding_memory(cosmos: str, root: Path, scratch: Path) -> None:
    """The real VAE decodes what a tiny transformer made."""
    for frames in (9, 93):
        latents = scratch / f"{frames}.safetensors"
        flags = f"rain --quiet --width 192 --height 128 --steps 1 --num-frames {frames}".split()
        paths: list[str | Path] = ["--model", TESTDATA / "models", "--image", TESTDATA / "frames/f4.png"]
        paths += ["--save-latents", latents, "-o", scratch / "tiny.gif"]
        subprocess.check_output([cosmos, "gen", "video2world", *flags, *paths])
        decode: list[str | Path] = [cosmos, "decode", latents, "--vae", root / "txt2img/vae", "--quiet"]
        with subprocess.Popen([*decode, "-o", scratch / "real.gif"], stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit("cosmos failed")
        print(f"Decoding {frames} frames of 192x128: peak resident memory {usage.ru_maxrss / 1024:.0f} MiB", flush=True)


def native_start(cosmos: str, root: Path, scratch: Path) -> None:
    """The smallest job there is, so that its time is nearly all the start."""
    folder, native = root / "txt2img/transformer", root / "model.pt"
    if not native.exists():
        subprocess.check_call([sys.executable, TOOLS / "to_native.py", folder, native])
    flags = f"rain --quiet --json --width 32 --height 32 --steps 1 --guidance-scale 0 --model {root}".split()
    for transformer in (folder, native) * 2:
        start = time.perf_counter()
        paths: list[str | Path] = ["--transformer", transformer, "-o", scratch / f"{transformer.name}.png"]
        stages = json.loads(subprocess.check_output([cosmos, "gen", "txt2img", *flags, *paths]))["seconds"]
        opening = time.perf_counter() - start - stages["total"]
        print(f"{transformer.name}: {opening:.2f} s to open, {stages['transformer']:.2f} s in it", flush=True)
    if not np.array_equal(*(Image.open(scratch / f"{path.name}.png") for path in (folder, native))):
        sys.exit("the two pictures differ")


def interruption(cosmos: str, root: Path, scratch: Path) -> None:
    flags: list[str | Path] = ["--model", root, "-o", scratch / "never.gif", "--image", TESTDATA / "frames/f4.png"]
    for stage, seconds in (("reading", 0.3), ("encoding", 3), ("denoising", 10)):
        command: list[str | Path] = [cosmos, "gen", "video2world", f"A clip stopped while {stage}", *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            next(line for line in process.stderr or () if line.startswith(stage))
            time.sleep(seconds)
            start = time.perf_counter()
            process.send_signal(signal.SIGINT)
            code = process.wait()
        print(f"Ctrl-C while {stage}, default clip: exit {code} after {time.perf_counter() - start:.2f} s", flush=True)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["COSMOS_CACHE_DIR"] = scratch
        for measure in (decoding_memory, native_start, interruption):
            measure(sys.argv[1], Path(sys.argv[2]), Path(scratch))


if __name__ == "__main__":
    main()
