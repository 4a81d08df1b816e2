"""The demo's T5 encoder and transformer, trained together on stored latents.

One transformer learns both tasks: an image is a clip of one frame with no context.
"""

import math
import random
from pathlib import Path
from typing import Any

import torch
from diffusers import CosmosTransformer3DModel
from torch.nn import functional
from transformers import T5Config, T5EncoderModel

from demo import world
from demo.fit import fit

STEPS, FINAL_STEPS = 5000, 1000
TEXT_DIM, TEXT_LENGTH = 48, 512
CONTEXT_SIGMA = 0.0001

Examples = tuple[list[world.Scene], torch.Tensor]  # and their normalised latents


def transformer(in_channels: int) -> CosmosTransformer3DModel:
    return CosmosTransformer3DModel(
        in_channels=in_channels,
        num_attention_heads=4,
        attention_head_dim=32,
        num_layers=5,
        mlp_ratio=3.0,
        text_embed_dim=TEXT_DIM,
        adaln_lora_dim=16,
        rope_scale=(0.02, 0.01, 0.01),  # so that most of RoPE's frequencies turn within four patches
        extra_pos_embed_type=None,
    )


class Denoiser(torch.nn.Module):
    def __init__(self, tokenizer: Any) -> None:
        super().__init__()
        torch.manual_seed(0)
        shape = {"d_model": TEXT_DIM, "d_ff": 2 * TEXT_DIM, "d_kv": 16, "num_heads": 2, "num_layers": 2}
        self.tokenizer = tokenizer
        self.text_encoder = T5EncoderModel(T5Config(vocab_size=len(tokenizer), dropout_rate=0.0, **shape))
        self.transformer = transformer(17)
        for name, weight in self.transformer.named_parameters():
            if "attn2.norm_" in name:  # the words must be able to outweigh 500 rows of padding
                torch.nn.init.constant_(weight, 1.5)
            elif name == "proj_out.weight" or (".norm" in name and name.endswith("linear_2.weight")):
                torch.nn.init.zeros_(weight)

    def read(self, scenes: list[world.Scene], rng: random.Random) -> tuple[torch.Tensor, torch.Tensor]:
        """The text's states, and a bias with which a few rows of zeros stand for all the padding.

        Dropped text is the empty prompt of one recipe or the other: T5 of nothing, or all zeros.
        """
        captions = ["" if rng.random() < 0.12 else world.caption(s, rng) for s in scenes]
        tokens = self.tokenizer(captions, padding=True, return_tensors="pt")
        kept = torch.tensor([bool(caption) or rng.random() < 0.5 for caption in captions])
        mask = functional.pad(tokens.attention_mask * kept[:, None], (0, 1))
        states = functional.pad(self.text_encoder(**tokens).last_hidden_state, (0, 0, 0, 1)) * mask[..., None]
        words = mask.sum(1, keepdim=True)
        return states, (1 - mask) * torch.log((TEXT_LENGTH - words) / (mask.shape[1] - words))

    def error(self, examples: Examples, count: int, frames: int, rng: random.Random) -> torch.Tensor:
        """With t = sigma / (sigma + 1), the network sees (1 - t)(x0 + sigma noise) and should give noise - x0."""
        chosen = rng.choices(range(len(examples[0])), k=count)
        x0 = examples[1][chosen, :, :frames].float()
        text, bias = self.read([examples[0][i] for i in chosen], rng)

        # The context is one latent frame or two: 1 frame or 5.
        known = torch.tensor([0 if frames == 1 else rng.choice((1, 1, 2)) for _ in chosen]).view(-1, 1, 1, 1, 1)
        context = torch.arange(frames).view(1, 1, -1, 1, 1) < known
        # High, since a shape's place and colour are settled early.
        sigma = torch.exp(math.log(4) + 1.6 * torch.randn(count, 1, 1, 1, 1))
        t, noise = torch.where(context, CONTEXT_SIGMA, sigma / (sigma + 1)), torch.randn_like(x0)
        out = self.transformer(
            torch.where(context, x0, torch.lerp(x0, noise, t)),
            timestep=t.flatten() if frames == 1 else t,
            encoder_hidden_states=text,
            attention_mask=bias,
            fps=16 if rng.random() < 0.2 else None,  # at the preset's 24, the two recipes count time alike
            condition_mask=context.expand(-1, -1, -1, *x0.shape[3:]).float(),
            padding_mask=torch.zeros(1, 1, *x0.shape[3:]),
        ).sample
        return (out - (noise - x0)).square().masked_select(~context).mean()

    def for_images(self) -> CosmosTransformer3DModel:
        """The transformer without its input for the context's mask, which is zero in an image."""
        state = self.transformer.state_dict()
        columns = state["patch_embed.proj.weight"].unflatten(1, (18, -1))
        state["patch_embed.proj.weight"] = columns[:, [*range(16), 17]].flatten(1)
        model = transformer(16)
        model.load_state_dict(state)
        return model


def train(tokenizer: Any, images: Examples, clips: Examples, path: Path) -> Denoiser:
    model = Denoiser(tokenizer)

    def loss(rng: random.Random, progress: float) -> torch.Tensor:
        if progress < 0.15:
            return model.error(images, 48, 1, rng)
        frames = rng.choice((3, 5, 5))
        return model.error(images, 32, 1, rng) + model.error(clips, 50 // frames, frames, rng)

    def final_loss(rng: random.Random, _: float) -> torch.Tensor:
        """Half the images are clips' first frames, since text2world draws one from the words for a clip."""
        pictures = model.error(images, 24, 1, rng) + model.error(clips, 24, 1, rng)
        return pictures / 2 + model.error(clips, 8, 5, rng)

    fit(model, loss, STEPS, 2e-3, path)
    fit(model, final_loss, FINAL_STEPS, 6e-4, path.with_stem("final"))
    return model.eval()
