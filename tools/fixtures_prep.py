"""Record what PyAV, Pillow, torchvision and diffusers make of small clips, for the tests of cosmos prep.

Usage: python tools/fixtures_prep.py
"""

from pathlib import Path

import av
import numpy as np
import torch
import torchvision.transforms.v2.functional as tv
from diffusers import AutoencoderKLWan
from PIL import Image
from safetensors.torch import save_file
from torch.nn.utils.rnn import pad_sequence

TESTDATA = Path(__file__).parent.parent / "testdata"
OUTPUT = TESTDATA / "prep"


def scene(frames: int, width: int, height: int) -> np.ndarray:
    """Return hard-edged moving stripes, on which filters differ and no two frames agree."""
    t, y, x, c = np.ogrid[:frames, :height, :width, :3]
    return ((x // 2 * (37 + 20 * c) + y // 3 * 71 + t * 29) % 256).astype(np.uint8)


def write_video(name: str, frames: np.ndarray, fps: int) -> None:
    """Write lossless RGB, so that the tests measure prep and not a colour conversion."""
    with av.open(OUTPUT / name, "w", options={"fflags": "+bitexact"}) as file:
        stream = file.add_stream("png", rate=fps)
        stream.height, stream.width, stream.pix_fmt = frames.shape[1], frames.shape[2], "rgb24"
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())


def read_video(name: str) -> list[Image.Image]:
    with av.open(OUTPUT / name) as file:
        return [frame.to_image() for frame in file.decode(video=0)]


def stack(frames: list[Image.Image]) -> torch.Tensor:
    return torch.stack([tv.pil_to_tensor(frame) for frame in frames])


def bicubic(frames: list[Image.Image], width: int, height: int) -> torch.Tensor:
    """Return [frames, 3, height, width] in [0, 1], resized by Pillow."""
    return stack([frame.resize((width, height), Image.Resampling.BICUBIC) for frame in frames]) / 255


def signed(clip: torch.Tensor) -> torch.Tensor:
    return tv.normalize(clip, [0.5], [0.5])


def grey(frames: list[Image.Image], side: int, crop: int) -> torch.Tensor:
    clip = tv.center_crop(tv.resize(stack(frames), [side, side], antialias=True), [crop, crop])
    return tv.rgb_to_grayscale(tv.normalize(clip / 255, [0.421], [0.165]))


def pad(clips: list[torch.Tensor]) -> torch.Tensor:
    return pad_sequence(clips, batch_first=True).transpose(1, 2).contiguous()


def save(name: str, clips: list[torch.Tensor], **more: torch.Tensor) -> None:
    mask = pad_sequence([torch.ones(len(clip)) for clip in clips], batch_first=True)
    save_file({"pixels": pad(clips), "mask": mask, **more}, OUTPUT / f"{name}.safetensors")


def main() -> None:
    OUTPUT.mkdir(exist_ok=True)
    write_video("long.mov", scene(20, 44, 26), fps=30)
    write_video("short.mov", scene(3, 21, 30), fps=10)
    for i, (width, height) in enumerate([(30, 17), (33, 15)]):
        Image.fromarray(scene(2, width, height)[i]).save(OUTPUT / f"still{i}.png")
    long, short = read_video("long.mov"), read_video("short.mov")
    stills = [Image.open(OUTPUT / f"still{i}.png") for i in range(2)]

    # Two thirds of a second at 16 fps is 10 frames, of which 4k+1 is 9.
    at_rate = [long[i] for i in torch.linspace(0, 19, 9).round().long()]
    save("vae", [signed(bicubic(at_rate, 16, 8))])
    save("joined", [signed(bicubic(stills, 32, 16))])
    save("grey", [grey(short, 12, 8), grey(long, 12, 8)])
    save("uniform", [grey([long[0], long[19]], 96, 88)])
    colour = tv.normalize(
        tv.center_crop(stack(stills[:1]), [20, 8]) / 255, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    )
    save("channels", [colour])

    windows = [bicubic(at_rate, 8, 4)[start : start + 4] for start in (0, 2, 5)]
    save("replay", [signed(tv.adjust_brightness(clip, factor)) for clip in windows for factor in (0.8, 1.0, 1.2)])

    vae = AutoencoderKLWan.from_pretrained(TESTDATA / "models/video2world/vae", torch_dtype=torch.float32)
    clips = [tv.center_crop(stack(frames), [16, 24]) / 255 for frames in (stills[:1], at_rate[:5])]
    with torch.no_grad():
        moments = [vae.encode(pad([signed(clip)])).latent_dist.parameters[0].transpose(0, 1) for clip in clips]
    save("latents", clips, posterior=pad(moments))


if __name__ == "__main__":
    main()
