"""Takes the demo model from a folder of episodes to exports, and loads those with Hugging Face's datasets.

Usage: check_export.py COSMOS. `make test-export` runs it.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import datasets

LEROBOT = Path(__file__).parent.parent / "testdata" / "lerobot" / "v3.0"
# datasets would take the first two for splits, pass over the third, and read the fourth as a pattern.
NAMES = ["test/run 1", "a/train_2", "__old/3", "b/[é] #4 50%", "b/plain"]
CAPTION = 'a red circle moving left\n"<b>"'
FRAMES = 9


def check(loaded: datasets.DatasetDict, splits: list[str], expected: dict[str, str]) -> None:
    assert sorted(loaded) == splits, list(loaded)
    captions: dict[str, str] = {}
    sides: dict[str, str] = {}
    for split, rows in loaded.items():
        assert isinstance(rows.features["video"], datasets.Video)
        assert rows.features["score"].dtype == "float64"
        for row in rows.cast_column("video", datasets.Video(decode=False)):
            with av.open(row["video"]["path"]) as video:
                assert sum(1 for _ in video.decode(video=0)) == row["frames"] == FRAMES
            assert sides.setdefault(row["episode"], split) == split, row["episode"]
            captions[row["id"]] = row["text"]
    assert captions == expected, captions


def main() -> None:
    program = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)

        def cosmos(*args: str) -> None:
            subprocess.run([program, *args, "--quiet"], cwd=work, check=True, stdout=subprocess.DEVNULL)

        quick = ["--model", "demo", "--steps", "1"]
        cosmos("gen", "txt2img", "a red circle", *quick, "-o", "circle.png")
        shutil.copytree(LEROBOT, work / "episodes" / "robot")
        for name in NAMES:
            picture = work / "episodes" / f"{name}.png"
            picture.parent.mkdir(exist_ok=True)
            shutil.copy(work / "circle.png", picture)
            picture.with_suffix(".txt").write_text(CAPTION)
        cosmos("batch", "episodes", "--output-dir", "clips", "--camera", "front", "--num-frames", str(FRAMES), *quick)
        cosmos("score", "clips", "--critic-cmd", """echo '{"score": 1}'""")

        for name, flags in [("whole", []), ("split", ["--validation", "0.3"]), ("nvidia", ["--layout", "nvidia"])]:
            cosmos("manifest", "clips", "--export", name, *flags)
            lines = [json.loads(line) for line in (work / "clips" / "metadata.jsonl").read_text().splitlines()]
            expected = {line["id"]: line["text"] for line in lines}
            assert len(expected) == len(NAMES) + 3 and CAPTION in expected.values()
            splits = ["train", "validation"] if name == "split" else ["train"]
            folder, cache = str(work / name), str(work / "cache")
            check(datasets.load_dataset("videofolder", data_dir=folder, cache_dir=cache), splits, expected)
            if name != "nvidia":  # its captions would be taken for a data set of text
                check(datasets.load_dataset(folder, cache_dir=cache), splits, expected)
            print(f"datasets {datasets.__version__} loaded {len(expected)} clips of the export {name}")


if __name__ == "__main__":
    main()
