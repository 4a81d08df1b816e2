"""bench_ggml.py COSMOS FOLDER SIDE STEPS: time our graphs for ggml beside stable-diffusion.cpp's, on an Anima image.

Both run on the CPU backend of the ggml that stable-diffusion.cpp was built with, so they have the same kernels,
weights and threads. Each is timed for its generation alone: cosmos loads its weights in a run that is not timed.
The first race takes plain products for attention and convolutions. The second takes flash attention, and compares
only a step of the transformer, since the peer's VAE has no direct convolution.
FOLDER is as in bench_anima.py.
"""

import os
import sys
from pathlib import Path

import torch
from bench import apart, warm_page_cache
from bench_anima import run_cosmos, run_sdcpp, write_single_files


def ggml_folder() -> Path:
    """The folder of stable-diffusion.cpp's own ggml."""
    for entry in os.environ["PYTHONPATH"].split(os.pathsep):
        for library in Path(entry).rglob("libggml-base.so*"):
            return library.parent
    sys.exit("stable-diffusion.cpp was built without SD_BUILD_SHARED_GGML_LIB; remove its folder and run `make sdcpp`")


def main() -> None:
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    cosmos, root, side, steps = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
    apart(write_single_files, root)
    os.environ.update(COSMOS_GGML_LIBS=str(ggml_folder()), COSMOS_GGML_BACKEND="cpu")
    flags = f"--device vulkan --precision bf16 --threads {torch.get_num_threads()} --warmup 1".split()
    warm_page_cache(root)
    print(f"| {side}x{side}, {steps} steps | stable-diffusion.cpp | cosmos | Ratio |\n|---|---|---|---|")
    for flash, count in (False, steps), (True, 1):
        os.environ["COSMOS_CUDA_DEBUG"] = "unchecked" if flash else "unchecked,plain"
        ours = run_cosmos(cosmos, root, side, count, *flags).seconds
        ours["total"] = ours["job"]
        peer = apart(run_sdcpp, root, side, count, "default", flash)
        for stage in ["transformer"] if flash else peer:
            name = "one step with flash attention" if flash else stage
            theirs, own = peer[stage], ours[stage]
            print(f"| {name} | {theirs:.1f} s | {own:.1f} s | {theirs / own:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
