"""Writes a small data set with the lerobot package: v2.1 with lerobot 0.3, and v3.0 with 0.4.

Usage: fixtures_lerobot.py FOLDER. `make fixtures-lerobot` runs it with both versions.

Each frame shows its own place: red is 60 times the episode's number, green is 8 times the frame's, and blue
is 200 for the wrist camera. Its action is those two numbers. FOLDER-pictures gets the v3.0 data set again,
with its pictures inside its tables.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset

SIDE = 64
CAMERAS = {"observation.images.front": 0, "observation.images.wrist": 200}
EPISODES = [
    ["a red circle moving left"] * 12,
    ["a blue square moving up"] * 20,
    ["a green circle"] * 8 + ["moving right"] * 8,
]


def record(root: Path, kind: str) -> None:
    video = {"dtype": kind, "shape": (SIDE, SIDE, 3), "names": ["height", "width", "channels"]}
    pair = {"dtype": "float32", "shape": (2,), "names": None}
    features = {**dict.fromkeys(CAMERAS, video), "action": pair, "observation.state": pair}
    data = LeRobotDataset.create("cosmos/fixture", fps=30, features=features, root=root, video_backend="pyav")
    for episode, tasks in enumerate(EPISODES):
        for index, task in enumerate(tasks):
            frame: dict[str, object] = {"action": np.array([episode, index], np.float32)}
            frame["observation.state"] = np.array([index / 10, -episode], np.float32)
            for camera, blue in CAMERAS.items():
                frame[camera] = np.full((SIDE, SIDE, 3), (60 * episode, 8 * index, blue), np.uint8)
            if CODEBASE_VERSION == "v2.1":
                data.add_frame(frame, task)
            else:
                data.add_frame({**frame, "task": task})
        data.save_episode()
    if CODEBASE_VERSION != "v2.1":
        data.finalize()


def write(target: Path, kind: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch) / "data"
        record(root, kind)
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(root, target, ignore=shutil.ignore_patterns("images"))


def main() -> None:
    write(Path(sys.argv[1]) / CODEBASE_VERSION, "video")
    if CODEBASE_VERSION != "v2.1":
        write(Path(sys.argv[1] + "-pictures"), "image")


if __name__ == "__main__":
    main()
