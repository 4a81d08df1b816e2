"""python -m demo.train WORK OUT, in tools/: train the demo model and write it to OUT, in the published layout.

Each stage keeps its state in WORK, and a second run goes on from there.
"""

import random
import shutil
import sys
from pathlib import Path
from typing import Any

import reference
import torch

from demo import autoencoder, denoiser, vocabulary, world

IMAGES, CLIPS = 12000, 2400


@torch.no_grad()
def examples(vae: Any, count: int, frames: int, path: Path) -> denoiser.Examples:
    rng = random.Random(path.stem)
    scenes = [world.scene(rng, moving=frames > 1) for _ in range(count)]
    if not path.exists():
        print("encoding", path.stem, file=sys.stderr)
        batches = (torch.stack([world.draw(s, frames) for s in scenes[i : i + 4]]) for i in range(0, count, 4))
        torch.save(torch.cat([autoencoder.encode(vae, batch) for batch in batches]), path.with_suffix(".partial"))
        path.with_suffix(".partial").rename(path)
    return scenes, torch.load(path)


def write(out: Path, work: Path, vae: Any, model: denoiser.Denoiser) -> None:
    """Go embeds no links, so video2world has only what differs: its transformer and its index."""
    shutil.copytree(work / "tokenizer", out / "txt2img/tokenizer", dirs_exist_ok=True)
    parts = {
        "txt2img/vae": vae,
        "txt2img/text_encoder": model.text_encoder,
        "txt2img/transformer": model.for_images(),
        "video2world/transformer": model.transformer,
    }
    for name, part in parts.items():
        part.to(torch.bfloat16).save_pretrained(out / name)
    reference.finish_layout(out)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    work, out = map(Path, sys.argv[1:])
    torch.set_num_threads(1)  # the operations are too small to share
    torch.set_flush_denormal(True)
    tokenizer = vocabulary.write(work / "tokenizer")
    vae = autoencoder.train(work / "vae.pt")
    images = examples(vae, IMAGES, 1, work / "images.pt")
    clips = examples(vae, CLIPS, world.FRAMES, work / "clips.pt")

    deviation, mean = torch.std_mean(clips[1], (0, 2, 3, 4), keepdim=True)
    vae.register_to_config(latents_mean=mean.flatten().tolist(), latents_std=deviation.flatten().tolist())
    for _, latents in (images, clips):
        latents.sub_(mean).div_(deviation)
    write(out, work, vae, denoiser.train(tokenizer, images, clips, work / "denoiser.pt"))


if __name__ == "__main__":
    main()
