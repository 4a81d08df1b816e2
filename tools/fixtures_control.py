"""Writes internal/job/control/testdata: a frame, and OpenCV's edges and blur of it at NVIDIA's presets."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

OUT = Path(__file__).resolve().parent.parent / "internal/job/control/testdata"
WIDTH, HEIGHT = 110, 42  # which the presets' factors do not divide
PRESETS = {
    "very_low": (20, 50, 1, 4),
    "low": (50, 100, 4, 4),
    "medium": (100, 200, 2, 10),
    "high": (200, 300, 1, 16),
    "very_high": (300, 400, 4, 16),
}


def scene() -> Any:
    """Discs of every contrast, some across the border, on a ramp with a patch of noise."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    frame = np.stack([x * 2, y * 5, 220 - x - y], -1).astype(float)
    for _ in range(16):
        inside = np.hypot(x - rng.integers(WIDTH), y - rng.integers(HEIGHT)) < rng.uniform(3, 14)
        frame[inside] += rng.uniform(0.05, 1) * (rng.integers(256, size=3) - frame[inside])
    frame[:16, :24] += rng.normal(0, 25, (16, 24, 3))
    return frame.clip(0, 255).astype("u1")


def blur(frame: Any, before: int, after: int) -> Any:
    size = frame.shape[1::-1]
    small = cv2.resize(frame, (size[0] // before, size[1] // before), interpolation=cv2.INTER_AREA)
    scale = max(small.shape[:2]) / 720
    smooth = cv2.bilateralFilter(small, round(30 * scale) | 1, max(150 * scale, 1), max(100 * scale, 1))
    smooth = cv2.resize(smooth, size, interpolation=cv2.INTER_LINEAR)
    tiny = cv2.resize(smooth, (size[0] // after, size[1] // after), interpolation=cv2.INTER_CUBIC)
    return cv2.resize(tiny, size, interpolation=cv2.INTER_CUBIC)


def main() -> None:
    frame = scene()
    pictures = {"frame": frame, "bilateral": cv2.bilateralFilter(frame, 13, 60, 4)}
    for name, (low, high, before, after) in PRESETS.items():
        pictures |= {f"edge-{name}": cv2.Canny(frame, low, high), f"blur-{name}": blur(frame, before, after)}
    OUT.mkdir(exist_ok=True)
    for name, pixels in pictures.items():
        Image.fromarray(pixels).save(OUT / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
