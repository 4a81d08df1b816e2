"""check_demo.py COSMOS: check that diffusers loads the demo model as it is, and draws what cosmos does."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import reference
import torch
from PIL import Image

MODEL = Path(__file__).resolve().parent.parent / "internal/demo/model"
SEED, STEPS = 5, 12


def compare(cosmos: str, task: str, prompt: str, folder: Path, picture: Path | None = None) -> None:
    command: list[str | Path] = [cosmos, "gen", task, prompt, "-o", f"{folder}/", "--seed", str(SEED), "--quiet"]
    command += f"--model demo --recipe diffusers --precision fp32 --steps {STEPS}".split()
    options: dict[str, Any] = {"width": 64, "height": 64, "guidance_scale": 2, "negative_prompt": ""}
    if picture:
        command += ["--image", picture]
        options |= {"image": Image.open(picture).convert("RGB"), "num_frames": 17, "fps": 24}
    subprocess.check_output(command)
    ours = np.array([Image.open(path).convert("RGB") for path in sorted(folder.glob("*.png"))], dtype=int)

    load = reference.PIPELINES[task].from_pretrained
    pipe = load(MODEL / task, torch_dtype=torch.float32, safety_checker=reference.NoGuard())
    pipe.set_progress_bar_config(disable=True)
    out = pipe(prompt=prompt, num_inference_steps=STEPS, generator=torch.Generator().manual_seed(SEED), **options)
    theirs = np.array(out.frames[0] if picture else out.images, dtype=int)

    worst = np.abs(ours - theirs).max()
    print(f"{task}: {len(theirs)} frames differ from diffusers' by at most {worst} of 255")
    if worst > 1 or ours.shape != theirs.shape:
        sys.exit("they should differ by rounding alone")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        image, clip = Path(scratch, "image"), Path(scratch, "clip")
        compare(sys.argv[1], "txt2img", "a red circle", image)
        compare(sys.argv[1], "video2world", "a red circle moving left", clip, next(image.glob("*.png")))


if __name__ == "__main__":
    main()
