"""Write a tiny Wan 2.2 VAE, and what diffusers makes of it, in the layout of testdata/models."""

from pathlib import Path

import reference
import torch
from safetensors.torch import save_file

ROOT = Path(__file__).resolve().parent.parent / "testdata/wan22"
CHANNELS = 5


def main() -> None:
    vae = reference.vae(
        torch.float16,
        base_dim=2,
        decoder_base_dim=3,
        z_dim=CHANNELS,
        num_res_blocks=1,
        latents_mean=[0.0] * CHANNELS,
        latents_std=[1.0] * CHANNELS,
        is_residual=True,
        patch_size=2,
        in_channels=12,
        out_channels=12,
        scale_factor_spatial=16,
    )
    vae.save_pretrained(ROOT / "txt2img/vae")
    with torch.no_grad():
        save_file(reference.vae_pass(vae.float(), (9, 16, 32)), ROOT / "passes.safetensors")


if __name__ == "__main__":
    main()
