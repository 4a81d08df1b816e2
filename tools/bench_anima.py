"""bench_anima.py COSMOS FOLDER SIDE STEPS [int8]: time an Anima image beside diffusers and stable-diffusion.cpp.

FOLDER is the anima folder that fullsize.py writes. All three take its weights, with Euler's method and guidance.
cosmos is timed as a whole process with an empty cache, and the peers for their generation alone.
stable-diffusion.cpp has Qwen's own tokenizer built in, so its picture is not compared. PRECISION is as in bench.py.
With int8, cosmos runs twice with --quantize int8, as in bench.py, beside stable-diffusion.cpp in Q8_0 alone.
"""

import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fixtures_anima
import numpy as np
import torch
from bench import DTYPE, PRECISION, Run, apart, warm_page_cache
from diffusers.loaders.single_file_utils import convert_wan_vae_to_diffusers
from fixtures_formats import wan_layers
from PIL import Image
from safetensors.torch import load_file, save_file

PROMPT, NEGATIVE, GUIDANCE = "a robot arm lifts a red box in a bright warehouse", "blurry, dark", 4
SDCPP_STAGES = {"t5": "get_learned_condition", "transformer": "sampling", "vae": "decode_first_stage"}


def write_single_files(root: Path) -> None:
    """stable-diffusion.cpp reads ComfyUI's three files."""
    if (root / "comfyui/vae.safetensors").exists():
        return
    fixtures_anima.write_comfyui(root)
    parts = ("gamma", "weight", "bias")
    norms = (".residual.0", ".residual.3", ".norm", ".head.0")
    names = [f"{at}.{part}" for at in wan_layers() for part in (parts[:1] if at.endswith(norms) else parts[1:])]
    original = convert_wan_vae_to_diffusers({name: name for name in names})
    state = load_file(root / "vae" / fixtures_anima.WEIGHTS)
    save_file({original[name]: value for name, value in state.items()}, root / "comfyui/vae.safetensors")


def run_cosmos(cosmos: str, root: Path, side: int, steps: int, *extra: str, cache: str = "") -> Run:
    flags = (
        f"--width {side} --height {side} --steps {steps} --guidance-scale {GUIDANCE} --precision {PRECISION}".split()
    )
    flags += ["--model", str(root), "--negative-prompt", NEGATIVE, "--recipe", "diffusers", "--device", "cpu", *extra]
    with tempfile.TemporaryDirectory() as scratch:
        env = os.environ | {"COSMOS_CACHE_DIR": cache or scratch, "COSMOS_PROMPT_CACHE_MIB": "0"}
        flags += ["--quiet", "--json", "-o", f"{scratch}/a.png"]
        start = time.perf_counter()
        result = json.loads(subprocess.check_output([cosmos, "gen", "txt2img", PROMPT, *flags], env=env))
        seconds = result["seconds"] | {"job": result["seconds"]["total"], "total": time.perf_counter() - start}
        return Run(seconds, np.asarray(Image.open(f"{scratch}/a.png").convert("RGB"), dtype=int))


def run_diffusers(root: Path, side: int, steps: int) -> tuple[float, np.ndarray]:
    pipe, noise = fixtures_anima.pipeline(root, DTYPE), torch.Generator().manual_seed(0)
    pipe.guider.guidance_scale = GUIDANCE
    start, size = time.perf_counter(), {"width": side, "height": side, "num_inference_steps": steps}
    images = pipe(prompt=PROMPT, negative_prompt=NEGATIVE, generator=noise, output="images", **size)
    return time.perf_counter() - start, np.asarray(images[0], dtype=int)


def run_sdcpp(root: Path, side: int, steps: int, weights: str = "default", flash: bool = True) -> dict[str, float]:
    """Return the seconds of each stage, which its log gives."""
    sdcpp, log = importlib.import_module("stable_diffusion_cpp"), []
    keep = sdcpp.sd_log_callback(lambda _level, text, _data: log.append(text.decode(errors="replace")))
    sdcpp.sd_set_log_callback(keep, None)
    model = sdcpp.StableDiffusion(
        diffusion_model_path=str(root / "comfyui/anima.safetensors"),
        llm_path=str(root / "comfyui/qwen.safetensors"),
        vae_path=str(root / "comfyui/vae.safetensors"),
        n_threads=torch.get_num_threads(),
        wtype=weights,
        diffusion_flash_attn=flash,
        vae_decode_only=True,
        verbose=False,
    )
    start, size = time.perf_counter(), {"width": side, "height": side, "sample_steps": steps}
    model.generate_image(PROMPT, NEGATIVE, cfg_scale=GUIDANCE, sample_method="euler", **size)
    total, took = time.perf_counter() - start, dict(re.findall(r"(\w+) completed, taking ([\d.]+)s", "".join(log)))
    return {stage: float(took[name]) for stage, name in SDCPP_STAGES.items()} | {"total": total}


def compare_int8(cosmos: str, root: Path, side: int, steps: int) -> None:
    with tempfile.TemporaryDirectory(dir=root.parent) as cache:
        ours = [run_cosmos(cosmos, root, side, steps, "--quantize", "int8", cache=cache).seconds for _ in range(2)]
    peer = apart(run_sdcpp, root, side, steps, "q8_0")
    print(f"| {side}x{side}, {steps} steps | stable-diffusion.cpp in Q8_0 | First run | Ratio | Second run | Ratio |")
    print("|---|---|---|---|---|---|")
    for stage, theirs in peer.items():
        print(f"| {stage} | {theirs:.1f} s |", *(f"{own[stage]:.1f} s | {theirs / own[stage]:.2f}x |" for own in ours))


def main() -> None:
    if len(sys.argv) < 5 or sys.argv[5:] not in ([], ["int8"]):
        sys.exit(__doc__)
    root, side, steps = Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
    apart(write_single_files, root)
    warm_page_cache(root)
    if sys.argv[5:]:
        return compare_int8(sys.argv[1], root, side, steps)
    ours = run_cosmos(sys.argv[1], root, side, steps)
    own, picture = ours.seconds["total"], ours.pixels
    peer, theirs = apart(run_diffusers, root, side, steps)
    print(f"diffusers' picture differs by {np.abs(picture - theirs).mean():.1f} levels of 255 on average.\n")
    print(f"| {side}x{side}, {steps} steps, {PRECISION} | Peer | cosmos | Ratio |\n|---|---|---|---|")
    print(f"| diffusers | {peer:.1f} s | {own:.1f} s | {peer / own:.2f}x |", flush=True)
    peer = apart(run_sdcpp, root, side, steps)["total"]
    print(f"| stable-diffusion.cpp | {peer:.1f} s | {own:.1f} s | {peer / own:.2f}x |")


if __name__ == "__main__":
    main()
