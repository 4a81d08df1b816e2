"""The demo's Wan VAE, and a way through its layers that is quick enough to train on a CPU.

diffusers runs a clip chunk by chunk. These functions take it whole, channels last, to the same result.
"""

import random
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKLWan
from torch.nn import functional

from demo import world
from demo.fit import fit

STEPS = 3000
CHANNELS = 16
LAST = torch.channels_last_3d


def conv(layer: Any, x: torch.Tensor) -> torch.Tensor:
    """A causal convolution. Taps that would see only the zeros before the clip are left out."""
    weight = layer.weight[:, :, -x.shape[2] :]
    x = functional.pad(x, (0, 0, 0, 0, weight.shape[2] - 1, 0))
    return functional.conv3d(x, weight, layer.bias, padding=(0, weight.shape[3] // 2, weight.shape[4] // 2))


def activate(x: torch.Tensor) -> torch.Tensor:
    """The norm, whose gain stays 1, then SiLU. A matrix product sums so few channels fastest."""
    x, channels = x.permute(0, 2, 3, 4, 1), x.shape[1]
    mean_square = (x * x) @ torch.full((channels, channels), 1 / channels)
    return functional.silu(x * torch.rsqrt(mean_square + 1e-12)).permute(0, 4, 1, 2, 3)


def residual(block: Any, x: torch.Tensor) -> torch.Tensor:
    shortcut = x if block.in_dim == block.out_dim else conv(block.conv_shortcut, x)
    return shortcut + conv(block.conv2, activate(conv(block.conv1, activate(x))))


def middle(block: Any, x: torch.Tensor) -> torch.Tensor:
    x = block.attentions[0](residual(block.resnets[0], x))
    return residual(block.resnets[1], x.contiguous(memory_format=LAST))


def resample(layer: Any, x: torch.Tensor) -> torch.Tensor:
    """The first frame takes no part in the resampling of time."""
    if layer.mode == "upsample3d" and x.shape[2] > 1:
        pairs = conv(layer.time_conv, x[:, :, 1:]).unflatten(1, (2, -1))
        x = torch.cat([x[:, :, :1], pairs.movedim(1, 3).flatten(2, 3)], 2)
    frames = x.transpose(1, 2).flatten(0, 1).contiguous(memory_format=torch.channels_last)
    x = layer.resample(frames).unflatten(0, (len(x), -1)).transpose(1, 2)
    if layer.mode == "downsample3d" and x.shape[2] > 1:
        x = torch.cat([x[:, :, :1], layer.time_conv(x)], 2)
    return x.contiguous(memory_format=LAST)


def encode(vae: AutoencoderKLWan, pixels: torch.Tensor) -> torch.Tensor:
    """The posterior's mean."""
    x = conv(vae.encoder.conv_in, pixels.contiguous(memory_format=LAST))
    for layer in vae.encoder.down_blocks:
        x = resample(layer, x) if hasattr(layer, "mode") else residual(layer, x)
    x = conv(vae.encoder.conv_out, activate(middle(vae.encoder.mid_block, x)))
    return conv(vae.quant_conv, x)[:, :CHANNELS]


def decode(vae: AutoencoderKLWan, latents: torch.Tensor) -> torch.Tensor:
    x = conv(vae.post_quant_conv, latents.contiguous(memory_format=LAST))
    x = middle(vae.decoder.mid_block, conv(vae.decoder.conv_in, x))
    for block in vae.decoder.up_blocks:
        for layer in block.resnets:
            x = residual(layer, x)
        if block.upsamplers:
            x = resample(block.upsamplers[0], x)
    return conv(vae.decoder.conv_out, activate(x))


@torch.no_grad()
def build() -> AutoencoderKLWan:
    """Each block starts as its shortcut, and the posterior's variance is fixed and small."""
    torch.manual_seed(0)
    vae = AutoencoderKLWan(base_dim=8, dim_mult=[1, 2, 4, 6], num_res_blocks=1, z_dim=CHANNELS)
    for name, weight in vae.named_parameters():
        weight.requires_grad_(not name.endswith("gamma") and "quant_conv" not in name)
        if ".conv2." in name or ".proj." in name:
            weight.zero_()
        elif weight.ndim == 5 and weight.shape[2] == 3 and "time_conv" not in name:
            weight[:, :, :2], weight[:, :, 2] = 0, weight[:, :, 2] * 3  # a clip starts as its frames
        elif name.endswith("resample.1.weight") or name.endswith("shortcut.weight"):
            weight *= 3**0.5
    for layer in (vae.quant_conv, vae.post_quant_conv):
        torch.nn.init.dirac_(layer.weight), layer.bias.zero_()
    vae.quant_conv.weight[CHANNELS:], vae.quant_conv.bias[CHANNELS:] = 0, -12
    for name, layer in vae.named_modules():
        if name.endswith("time_conv"):  # it starts by dropping or repeating frames
            layer.weight.zero_(), layer.bias.zero_()
            layer.weight[:, :, 2, 0, 0] = torch.eye(layer.in_channels).repeat(
                layer.out_channels // layer.in_channels, 1
            )
    return vae


def crops(rng: random.Random, count: int, frames: int, side: int) -> torch.Tensor:
    """Squares that the shape passes through."""
    clips = []
    for _ in range(count):
        s = world.scene(rng, moving=True)
        halfway = (p + d * world.SPEED * frames / 2 for p, d in zip((s.x, s.y), world.MOTIONS[s.motion], strict=True))
        x, y = (min(max(p - side / 2 + rng.uniform(-10, 10), 0), world.SIDE - side) for p in halfway)
        clips.append(world.draw(s, frames, side, (x, y)))
    return torch.stack(clips)


def train(path: Path) -> AutoencoderKLWan:
    vae = build()

    def error(rng: random.Random, count: int, frames: int, side: int) -> torch.Tensor:
        pixels = crops(rng, count, frames, side)
        latents = encode(vae, pixels)
        # The bound of a VAE with a fixed variance: decode a noisy sample, and keep the mean small.
        noisy = latents + torch.randn_like(latents) * torch.rand(count, 1, 1, 1, 1) * 0.3
        difference = decode(vae, noisy) - pixels
        return difference.abs().mean() + 2 * difference.square().mean() + 0.004 * latents.square().mean()

    def loss(rng: random.Random, progress: float) -> torch.Tensor:
        """Stills are cheapest, so they come first. Padding shows the layers where they are, so sizes vary."""
        if progress < 0.3:
            return error(rng, 12, 1, 32)
        frames, side = rng.choice(((5, 48), (9, 32), (9, 32), (17, 32)) + ((17, 48),) * (progress > 0.8))
        return 0.3 * error(rng, 2, 1, 64) + 0.7 * error(rng, 2, frames, side)  # a batch of one takes a slow path

    fit(vae, loss, STEPS, 3e-3, path)
    return vae.eval()
