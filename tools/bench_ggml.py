"""bench_ggml.py COSMOS FOLDER SIDE STEPS: time our graphs for ggml beside stable-diffusion.cpp's, on an Anima image.

Both run on the CPU backend of the ggml that stable-diffusion.cpp was built with, so they have the same kernels,
weights and threads. Both load the weights from the page cache, read the prompts, denoise with guidance and decode.
FOLDER is as in bench_anima.py.
"""

import importlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from bench import apart, warm_page_cache
from bench_anima import GUIDANCE, NEGATIVE, PROMPT, write_single_files


def ggml_folder() -> Path:
    """The folder of stable-diffusion.cpp's own ggml."""
    for entry in os.environ["PYTHONPATH"].split(os.pathsep):
        for library in Path(entry).rglob("libggml-base.so*"):
            return library.parent
    sys.exit("stable-diffusion.cpp was built without SD_BUILD_SHARED_GGML_LIB; remove its folder and run `make sdcpp`")


def run_cosmos(cosmos: str, root: Path, side: int, steps: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        env = os.environ | {
            "COSMOS_CACHE_DIR": scratch,
            "COSMOS_GGML_LIBS": str(ggml_folder()),
            "COSMOS_GGML_BACKEND": "cpu",
            "COSMOS_CUDA_DEBUG": "unchecked",
        }

        def gen(prompt: str, negative: str, side: int, steps: int) -> None:
            flags = f"--width {side} --height {side} --steps {steps} --guidance-scale {GUIDANCE} --recipe diffusers"
            flags += f" --device vulkan --threads {torch.get_num_threads()} -o {scratch}/{side}-{steps}.png"
            command = [cosmos, "gen", "txt2img", prompt, "--negative-prompt", negative, "--model", str(root)]
            subprocess.run([*command, *flags.split()], env=env, check=True)

        gen("a fox", "rain", 16, 1)  # a first job also hashes the weights
        start = time.perf_counter()
        gen(PROMPT, NEGATIVE, side, steps)
        return time.perf_counter() - start


def run_sdcpp(root: Path, side: int, steps: int, flash: bool) -> float:
    library, start = importlib.import_module("stable_diffusion_cpp"), time.perf_counter()
    model = library.StableDiffusion(
        diffusion_model_path=str(root / "comfyui/anima.safetensors"),
        llm_path=str(root / "comfyui/qwen.safetensors"),
        vae_path=str(root / "comfyui/vae.safetensors"),
        n_threads=torch.get_num_threads(),
        diffusion_flash_attn=flash,
        vae_decode_only=True,
        verbose=False,
    )
    size = {"width": side, "height": side, "sample_steps": steps}
    model.generate_image(PROMPT, NEGATIVE, cfg_scale=GUIDANCE, sample_method="euler", **size)
    return time.perf_counter() - start


def main() -> None:
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    root, side, steps = Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
    apart(write_single_files, root)
    warm_page_cache(root)
    own = run_cosmos(sys.argv[1], root, side, steps)
    print(f"| {side}x{side}, {steps} steps, on ggml's CPU backend | Peer | cosmos | Ratio |\n|---|---|---|---|")
    for name, flash in {"stable-diffusion.cpp --diffusion-fa": True, "stable-diffusion.cpp": False}.items():
        peer = apart(run_sdcpp, root, side, steps, flash)
        print(f"| {name} | {peer:.1f} s | {own:.1f} s | {peer / own:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
