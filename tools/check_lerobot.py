"""Has lerobot record a data set, cosmos triple it, and lerobot load the result and train a policy on it.

Usage: check_lerobot.py COSMOS. `make test-lerobot` runs it.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lerobot.datasets.dataset_tools import delete_episodes
from lerobot.datasets.lerobot_dataset import LeRobotDataset

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"
FRONT, WRIST = "observation.images.front", "observation.images.wrist"
SHAPES = {FRONT: (64, 64, 3), WRIST: (48, 80, 3)}  # the demo model draws the first size, and not the second
EPISODES = [("a red circle moving right", 14), ("a red square moving right", 19), ("a red triangle moving right", 11)]
RENUMBERED = {"index", "episode_index", "task_index"}
RESTYLE = ["--model", "demo", "--steps", "2", "--strength", "0.5"]


def record(root: Path) -> None:
    def vector(*shape: int, dtype: str = "float32") -> dict[str, object]:
        return {"dtype": dtype, "shape": shape, "names": None}

    names = ["height", "width", "channels"]
    features = {key: {"dtype": "video", "shape": shape, "names": names} for key, shape in SHAPES.items()}
    others = {"action": vector(3), "observation.state": vector(4), "observation.touch": vector(2, 3)}
    others |= {"next.reward": vector(1), "next.done": vector(1, dtype="bool"), "note": vector(1, dtype="string")}
    data = LeRobotDataset.create("cosmos/source", fps=30, features=features | others, root=root)
    random = np.random.default_rng(0)
    for task, length in EPISODES:
        for index in range(length):
            frame: dict[str, object] = {"task": task, "note": f"é {index}"}
            for key, shape in SHAPES.items():
                picture = np.full(shape, 20, np.uint8)
                picture[16:32, 4 + 2 * index : 20 + 2 * index] = (220, 40, 40)
                frame[key] = picture
            for key in ("action", "observation.state", "observation.touch"):
                frame[key] = random.normal(size=others[key]["shape"]).astype(np.float32)
            frame["next.reward"] = np.array([index / 7], np.float32)
            frame["next.done"] = np.array([index == length - 1])
            data.add_frame(frame)
        data.save_episode()
    data.finalize()


def load(root: Path, **options: Any) -> LeRobotDataset:
    return LeRobotDataset("cosmos/" + root.name, root=root, **options)


def frames_by_episode(data: LeRobotDataset) -> list[list[dict[str, Any]]]:
    episodes: list[list[dict[str, Any]]] = [[] for _ in range(data.num_episodes)]
    for index in range(len(data)):
        frame = data[index]
        assert frame["index"] == index
        episodes[frame["episode_index"]].append(frame)
    return episodes


def check_statistics(data: LeRobotDataset, frames: list[dict[str, Any]]) -> None:
    for key, feature in data.features.items():
        if feature["dtype"] == "string":
            continue
        values = np.stack([np.asarray(frame[key], np.float64) for frame in frames])
        tolerance = 1e-6
        if key in data.meta.camera_keys:
            # Decoders differ in their rounding.
            values, tolerance = values.transpose(0, 2, 3, 1).reshape(-1, 3), 2.5 / 255
        expected = {"min": values.min(0), "max": values.max(0), "mean": values.mean(0), "std": values.std(0)}
        expected |= {f"q{q:02}": np.quantile(values, q / 100, axis=0) for q in (1, 10, 50, 90, 99)}
        stats = data.meta.stats[key]
        assert stats["count"] == len(frames)
        for name, value in expected.items():
            np.testing.assert_allclose(stats[name].ravel(), np.ravel(value), atol=tolerance, err_msg=f"{name} of {key}")


def check_export(root: Path, source_root: Path, episodes: int) -> None:
    """Every column equals the source's, and so does every camera that was not redrawn."""
    data, sources = load(root), frames_by_episode(load(source_root))
    assert data.num_episodes == episodes, data.num_episodes
    exported = frames_by_episode(data)
    for row, frames in zip(data.meta.episodes, exported, strict=True):
        redrawn = row["redrawn_cameras"].split(",")
        assert bool(row["prompt"]) == bool(row["redrawn_cameras"]), row
        for frame, source in zip(frames, sources[row["source_episode_index"]], strict=True):
            assert frame.keys() == source.keys()
            for key in frame.keys() - RENUMBERED:
                if key in redrawn:
                    assert frame[key].shape == source[key].shape
                    assert not torch.equal(frame[key], source[key])
                else:
                    np.testing.assert_array_equal(frame[key], source[key], err_msg=key, strict=True)
    check_statistics(data, [frame for frames in exported for frame in frames])
    print(f"{root.name}: {episodes} episodes and {len(data)} frames agree with their sources")


def train(root: Path) -> None:
    # lerobot's other policies would import these, which need a newer huggingface_hub than lerobot takes.
    missing: dict[str, Any] = dict.fromkeys(["transformers", "peft", "kernels"])
    sys.modules.update(missing)
    from lerobot.configs.types import FeatureType, NormalizationMode
    from lerobot.datasets.utils import dataset_to_policy_features
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.policies.act.modeling_act import ACTPolicy
    from lerobot.policies.act.processor_act import make_act_pre_post_processors

    for name in missing:
        del sys.modules[name]
    chunk = 4
    data = load(root, delta_timestamps={"action": [step / 30 for step in range(chunk)]})
    features = dataset_to_policy_features({key: data.features[key] for key in [*SHAPES, "observation.state", "action"]})
    config = ACTConfig(
        input_features={key: f for key, f in features.items() if f.type is not FeatureType.ACTION},
        output_features={"action": features["action"]},
        chunk_size=chunk,
        n_action_steps=chunk,
        pretrained_backbone_weights=None,
        dim_model=32,
        dim_feedforward=64,
        n_encoder_layers=1,
        n_vae_encoder_layers=1,
        device="cpu",
    )
    config.normalization_mapping["ACTION"] = NormalizationMode.QUANTILES
    torch.manual_seed(0)
    torch.set_num_threads(1)  # its threads spin when other checks share the cores
    policy = ACTPolicy(config)
    normalize, _ = make_act_pre_post_processors(config, data.meta.stats)
    optimizer = torch.optim.AdamW(policy.parameters(), lr=1e-3)
    losses = []
    for batch in torch.utils.data.DataLoader(data, batch_size=8, shuffle=True, drop_last=True):
        loss, _ = policy.forward(normalize(batch))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert np.isfinite(losses).all() and losses[-1] < losses[0] / 2, losses
    print(f"ACT took {len(losses)} steps, and its loss fell from {losses[0]:.1f} to {losses[-1]:.1f}")


def main() -> None:
    program = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)

        def export(name: str, source: Path, batch: list[str], manifest: list[str]) -> Path:
            clips, root = work / f"{name}-clips", work / name
            for command in (
                ["batch", source, "--output-dir", clips, *batch],
                ["manifest", clips, "--export", root, "--layout", "lerobot", *manifest],
            ):
                subprocess.run([program, *map(str, command), "--quiet"], check=True, stdout=subprocess.DEVNULL)
            return root

        source = work / "source"
        record(source)
        prompts = ["--prompt", "{caption} blue", "--prompt", "{caption} green"]
        tripled = export("tripled", source, RESTYLE + prompts, ["--originals"])
        check_export(tripled, source, 9)
        train(tripled)

        check_export(export("tiled", source, [*RESTYLE, "--tile"], []), source, 3)
        wrist = [*RESTYLE, "--camera", "wrist"]
        check_export(export("v2", TESTDATA / "lerobot/v2.1", wrist, []), TESTDATA / "lerobot/v3.0", 3)
        assert len(frames_by_episode(delete_episodes(load(work / "v2"), [1], work / "edited"))) == 2
        check_export(export("pictures", TESTDATA / "lerobot-pictures", wrist, []), TESTDATA / "lerobot-pictures", 3)

        inverse = ["--model", str(TESTDATA / "cosmos3/edge"), "--steps", "1", "--mode", "inverse", "--horizon", "4"]
        inverse += ["--domain", "pusht", "--resolution", "256", "--prompt", "push"]
        labelled = load(export("labelled", TESTDATA / "lerobot/v2.1/videos/chunk-000" / FRONT, inverse, []))
        episodes = frames_by_episode(labelled)
        assert [len(frames) for frames in episodes] == [11, 19, 15] and "observation.state" not in labelled.features
        assert set(labelled.meta.episodes["action_source"]) == {"model-labelled"}
        check_statistics(labelled, [frame for frames in episodes for frame in frames])


if __name__ == "__main__":
    main()
