"""bench_ggml.py COSMOS FOLDER SIDE STEPS: time our graphs for ggml beside stable-diffusion.cpp's, on an Anima image.

Both run on the CPU backend of the ggml that stable-diffusion.cpp was built with, so they have the same kernels,
weights and threads. Each is timed for its generation alone: cosmos loads its weights in a run that is not timed.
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
    os.environ.update(COSMOS_GGML_LIBS=str(ggml_folder()), COSMOS_GGML_BACKEND="cpu", COSMOS_CUDA_DEBUG="unchecked")
    flags = f"--device vulkan --precision bf16 --threads {torch.get_num_threads()} --warmup 1".split()
    warm_page_cache(root)
    ours = run_cosmos(cosmos, root, side, steps, *flags).seconds
    ours["total"] = ours["job"]
    for name, flash in {"stable-diffusion.cpp --diffusion-fa": True, "stable-diffusion.cpp": False}.items():
        print(f"\n| {side}x{side}, {steps} steps | {name} | cosmos | Ratio |\n|---|---|---|---|")
        for stage, theirs in apart(run_sdcpp, root, side, steps, "default", flash).items():
            print(f"| {stage} | {theirs:.1f} s | {ours[stage]:.1f} s | {theirs / ours[stage]:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
