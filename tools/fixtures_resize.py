"""Record what Pillow and torchvision make of small noisy pictures, for internal/video/resize's tests.

Usage: python tools/fixtures_resize.py
"""

import base64
import json
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torchvision.transforms.functional as tv
from PIL import Image

OUTPUT = Path(__file__).parent.parent / "internal/video/resize/testdata/reference.json"

# (width, height) before and after: smaller, larger, mixed, odd margins either way, a sliver, and
# two on either side of where Pillow changes the order of its passes.
SIZES = [
    ((37, 23), (12, 8)),
    ((7, 5), (16, 12)),
    ((21, 6), (9, 11)),
    ((11, 8), (8, 8)),
    ((8, 13), (8, 8)),
    ((2, 230), (6, 9)),
    ((20, 14), (16, 6)),
    ((20, 14), (17, 6)),
]

Method = Callable[[np.ndarray, int, int], np.ndarray]


def pillow(resample: Image.Resampling) -> Method:
    return lambda rgb, w, h: np.asarray(Image.fromarray(rgb).resize((w, h), resample))


def crop(rgb: np.ndarray, w: int, h: int) -> np.ndarray:
    height, width = rgb.shape[:2]
    scale = max(w / width, h / height)
    cover = tv.resize(torch.from_numpy(rgb).permute(2, 0, 1), [math.ceil(scale * height), math.ceil(scale * width)])
    return tv.center_crop(cover, [h, w]).permute(1, 2, 0).numpy()


METHODS = {
    "stretch": pillow(Image.Resampling.LANCZOS),
    "bicubic": pillow(Image.Resampling.BICUBIC),
    "bilinear": pillow(Image.Resampling.BILINEAR),
    "crop": crop,
}


def encode(values: np.ndarray) -> str:
    return base64.b64encode(values.tobytes()).decode()


def main() -> None:
    rng = np.random.default_rng(0)
    cases = []
    for (width, height), (w, h) in SIZES:
        rgb = rng.integers(0, 256, (height, width, 3), dtype=np.uint8)
        results = {name: encode(method(rgb, w, h)) for name, method in METHODS.items()}
        cases.append({"from": {"x": width, "y": height}, "to": {"x": w, "y": h}, "rgb": encode(rgb), "want": results})
    OUTPUT.write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")


if __name__ == "__main__":
    main()
