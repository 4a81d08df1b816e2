"""Time `cosmos frames` beside PyAV with Pillow, at writing a 1080p H.264 file as PNGs.

Usage: python tools/bench_frames.py bin/cosmos

Pillow runs twice: as people call it, and at its fastest compression with a thread a core.
Each side's best round counts. The script fails if their pictures differ.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
from PIL import Image


def make_video(path: Path, frames: int) -> None:
    """Encode moving shapes under light grain, so that the PNGs do not compress to nothing."""
    source = "testsrc2=size=1920x1080:rate=30,noise=alls=8:allf=t,scale=out_color_matrix=bt709"
    encoding = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "20", "-pix_fmt", "yuv420p", "-colorspace", "bt709"]
    command = ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", source, "-frames:v", str(frames), *encoding, str(path)]
    subprocess.run(command, check=True)


def pyav(video: Path, out: Path, threads: int, level: int) -> None:
    out.mkdir()
    with av.open(str(video)) as container, ThreadPoolExecutor(threads) as pool:
        container.streams.video[0].thread_type = "AUTO"
        saves = [
            pool.submit(frame.to_image().save, out / f"{i:06d}.png", compress_level=level)
            for i, frame in enumerate(container.decode(video=0))
        ]
        for save in saves:
            save.result()


def check_same_pictures(ours: Path, theirs: Path) -> None:
    names = sorted(os.listdir(theirs))
    if sorted(os.listdir(ours)) != names:
        sys.exit("the two sides wrote different files")
    a, b = (np.asarray(Image.open(side / names[-1]), dtype=np.int16) for side in (ours, theirs))
    # PyAV's conversion to RGB is the fast one, which is a level or two dark.
    if (difference := np.abs(a - b).mean()) > 3:
        sys.exit(f"the last frames differ by {difference:.1f} levels on average")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cosmos")
    parser.add_argument("--frames", type=int, default=45)
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as temp:
        video = Path(temp, "input.mp4")
        make_video(video, args.frames)
        sides: dict[str, Callable[[Path], object]] = {
            "cosmos frames": lambda out: subprocess.check_output([args.cosmos, "frames", video, "-o", out]),
            "PyAV, Pillow": lambda out: pyav(video, out, threads=1, level=-1),
            "PyAV, Pillow tuned": lambda out: pyav(video, out, threads=os.cpu_count() or 1, level=1),
        }
        best = dict.fromkeys(sides, float("inf"))
        for _ in range(args.rounds):
            for name, run in sides.items():
                shutil.rmtree(Path(temp, name), ignore_errors=True)
                start = time.perf_counter()
                run(Path(temp, name))
                best[name] = min(best[name], time.perf_counter() - start)
        check_same_pictures(Path(temp, "cosmos frames"), Path(temp, "PyAV, Pillow"))

        print(f"{args.frames} frames of 1920x1080 H.264 to PNG, on {os.cpu_count()} cores")
        for name, seconds in best.items():
            megabytes = sum(path.stat().st_size for path in Path(temp, name).iterdir()) / 1e6
            print(f"{name:20}{seconds:7.2f} s{megabytes:7.0f} MB{seconds / best['cosmos frames']:7.2f}x cosmos's time")


if __name__ == "__main__":
    main()
