"""What the scripts here share: random checkpoints in the published layout, and diffusers' pipelines on them."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from diffusers import (
    AutoencoderKLWan,
    Cosmos2TextToImagePipeline,
    Cosmos2VideoToWorldPipeline,
    CosmosTransformer3DModel,
    FlowMatchEulerDiscreteScheduler,
)
from transformers import AutoTokenizer, T5EncoderModel

PIPELINES = {"txt2img": Cosmos2TextToImagePipeline, "video2world": Cosmos2VideoToWorldPipeline}


def fill_normal(weight: torch.Tensor, mean: float, deviation: float, generator: torch.Generator) -> None:
    """Drawing billions of values takes minutes, so a large weight repeats some.

    Their count is prime, so that no two rows are alike.
    """
    flat, count = weight.view(-1), 262_147
    drawn = torch.empty(len(flat) if len(flat) < 4 * count else count).normal_(mean, deviation, generator=generator)
    whole = len(flat) - len(flat) % len(drawn)
    flat[:whole].view(-1, len(drawn)).copy_(drawn.to(weight.dtype))
    flat[whole:].copy_(drawn[: len(flat) - whole])


def random_weights(model: Any, dtype: torch.dtype, seed: int) -> Iterator[tuple[str, torch.Tensor]]:
    """Weights for a model on the meta device, one at a time, that keep its activations near unit size."""
    device = torch.empty(0).device  # the CPU, unless the caller is within torch.device(...)
    generator = torch.Generator(device).manual_seed(seed)
    for name, weight in model.named_parameters():
        mean, deviation = 0.0, 1 / math.sqrt(weight[0].numel())
        if name.endswith("gamma") or (weight.ndim == 1 and name.endswith("weight")):
            mean, deviation = 1.0, 0.1
        elif name.endswith(".bias"):
            deviation = 0.1
        elif name == "shared.weight" or "relative_attention_bias" in name:
            deviation = 1.0
        elif name.endswith("SelfAttention.q.weight"):  # T5's attention has no scale of its own
            deviation /= math.sqrt(model.config.d_kv)
        elif name == "decoder.conv_out.weight":  # so that few pixels are clamped
            deviation /= 2
        values = torch.empty(weight.shape, dtype=dtype)
        fill_normal(values, mean, deviation, generator)
        yield name, values


def randomize(model: torch.nn.Module, dtype: torch.dtype, seed: int) -> Any:
    """Give a model built on the meta device random weights."""
    model = model.to(dtype).to_empty(device=torch.empty(0).device)
    for name, values in random_weights(model, dtype, seed):
        model.get_parameter(name).data = values
    return model.eval()


def text_encoder(config: Any, dtype: torch.dtype) -> T5EncoderModel:
    with torch.device("meta"):
        model = T5EncoderModel(config)
    model = randomize(model, dtype, 1)
    model.encoder.embed_tokens.weight = model.shared.weight  # to_empty unties them
    return model


def transformer(task: str, dtype: torch.dtype, **config: Any) -> CosmosTransformer3DModel:
    channels, scale = {"txt2img": (16, 4.0), "video2world": (17, 3.0)}[task]
    config = {"in_channels": channels, "rope_scale": (1.0, scale, scale), "extra_pos_embed_type": None} | config
    with torch.device("meta"):
        model = CosmosTransformer3DModel(**config)
    return randomize(model, dtype, channels)


def vae(dtype: torch.dtype, **config: Any) -> AutoencoderKLWan:
    with torch.device("meta"):
        model = AutoencoderKLWan(**config)
    return randomize(model, dtype, 2)


def finish_layout(root: Path) -> None:
    """Add the small files to root/txt2img, and link root/video2world to all but its transformer."""
    scheduler = FlowMatchEulerDiscreteScheduler(use_karras_sigmas=True)
    scheduler.register_to_config(sigma_max=80.0, sigma_min=0.002, sigma_data=1.0, final_sigmas_type="sigma_min")
    scheduler.save_pretrained(root / "txt2img/scheduler")
    for part in ("scheduler", "text_encoder", "tokenizer", "vae"):
        link(root / "video2world" / part, Path("../txt2img") / part)
    for task, pipeline in PIPELINES.items():
        index = {
            "_class_name": pipeline.__name__,
            "scheduler": ["diffusers", "FlowMatchEulerDiscreteScheduler"],
            "text_encoder": ["transformers", "T5EncoderModel"],
            "tokenizer": ["transformers", "T5TokenizerFast"],
            "transformer": ["diffusers", "CosmosTransformer3DModel"],
            "vae": ["diffusers", "AutoencoderKLWan"],
        }
        (root / task / "model_index.json").write_text(json.dumps(index, indent=2) + "\n", encoding="utf-8")


def link(path: Path, target: Path) -> None:
    path.unlink(missing_ok=True)
    path.symlink_to(target)


class NoGuard:
    """Stands in for the guardrail that the pipelines demand: random weights give noise, not content."""

    def to(self, *_: Any, **__: Any) -> None:
        pass

    def check_text_safety(self, _: str) -> bool:
        return True

    def check_video_safety(self, video: Any) -> Any:
        return video


def pipeline(root: Path, task: str, dtype: torch.dtype) -> Any:
    folder = root / task
    pipe = PIPELINES[task](
        text_encoder=T5EncoderModel.from_pretrained(folder / "text_encoder", dtype=dtype),
        tokenizer=AutoTokenizer.from_pretrained(folder / "tokenizer"),
        transformer=CosmosTransformer3DModel.from_pretrained(folder / "transformer", torch_dtype=dtype),
        vae=AutoencoderKLWan.from_pretrained(folder / "vae", torch_dtype=dtype),
        scheduler=FlowMatchEulerDiscreteScheduler.from_pretrained(folder / "scheduler"),
        safety_checker=NoGuard(),
    )
    pipe.set_progress_bar_config(disable=True)
    return pipe


def encode_text(model: T5EncoderModel, ids: torch.Tensor, length: int = 512) -> torch.Tensor:
    """Encode as the pipelines do: padded and masked, with the padding's rows zeroed afterwards."""
    mask = (torch.arange(length) < len(ids))[None]
    padded = torch.nn.functional.pad(ids, (0, length - len(ids)))[None]
    return model(padded, attention_mask=mask).last_hidden_state * mask[..., None]


def channels_last(x: torch.Tensor) -> torch.Tensor:
    """[1, C, T, H, W] as cosmos holds it: [T, H, W, C]."""
    return x[0].permute(1, 2, 3, 0).float().contiguous()


def text_pass(model: T5EncoderModel, tokens: int) -> dict[str, torch.Tensor]:
    """One input and output of the text encoder."""
    ids = torch.randint(model.config.vocab_size, (tokens,), generator=torch.Generator().manual_seed(3))
    return {"t5.ids": ids.float(), "t5.states": encode_text(model, ids)[0, :tokens].float().contiguous()}


def transformer_pass(model: CosmosTransformer3DModel, task: str, size: tuple[int, int, int]) -> dict[str, torch.Tensor]:
    """One input and output of the transformer. A video has one context frame, at 16 fps."""
    generator = torch.Generator().manual_seed(4)
    x = torch.randn(1, 16, *size, generator=generator)
    text = torch.randn(11, model.config.text_embed_dim, generator=generator)
    times = torch.rand(size[0], generator=generator)
    extra: dict[str, Any] = {"timestep": times}
    if task == "video2world":
        mask = torch.zeros(1, 1, *size)
        mask[:, :, 0] = 1
        extra = {"timestep": times.view(1, 1, -1, 1, 1), "condition_mask": mask, "fps": 16}
    padded = torch.nn.functional.pad(text, (0, 0, 0, 512 - len(text)))[None]
    out = model(x, encoder_hidden_states=padded, padding_mask=torch.zeros(1, 1, *size[1:]), **extra).sample
    values = {"x": channels_last(x), "text": text, "times": times, "out": channels_last(out)}
    return {f"{task}.{name}": value for name, value in values.items()}


def vae_pass(model: AutoencoderKLWan, size: tuple[int, int, int]) -> dict[str, torch.Tensor]:
    """One input and output of each direction of the VAE. The decoder's is clamped to [-1, 1]."""
    generator = torch.Generator().manual_seed(5)
    pixels = torch.rand(1, 3, *size, generator=generator) * 2 - 1
    posterior = model.encode(pixels).latent_dist
    latents = torch.randn(posterior.mean.shape, generator=generator)
    values = {"pixels": pixels, "moments": posterior.parameters, "latents": latents}
    values["decoded"] = model.decode(latents).sample
    return {f"vae.{name}": channels_last(value) for name, value in values.items()}
