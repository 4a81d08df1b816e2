"""What the scripts here share for Cosmos 3: random checkpoints in the published layout, and one pass of diffusers."""

import json
from pathlib import Path
from typing import Any

import reference
import torch
from diffusers import AutoencoderKLWan, Cosmos3OmniPipeline, Cosmos3OmniTransformer, UniPCMultistepScheduler
from transformers import AutoTokenizer

# What sets Edge apart from diffusers' defaults, besides its widths.
EDGE = {
    "hidden_act": "relu2",
    "qk_norm_for_text": False,
    "use_und_k_norm_for_gen": True,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1e8,
}
WAN22 = {"is_residual": True, "patch_size": 2, "in_channels": 12, "out_channels": 12, "scale_factor_spatial": 16}
PARTS = {
    "transformer": ["diffusers", "Cosmos3OmniTransformer"],
    "text_tokenizer": ["transformers", "PreTrainedTokenizerFast"],
    "vae": ["diffusers", "AutoencoderKLWan"],
    "scheduler": ["diffusers", "UniPCMultistepScheduler"],
}
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def write_transformer(root: Path, **config: Any) -> None:
    with torch.device("meta"):
        model = Cosmos3OmniTransformer(**config)
    model = reference.randomize(model, torch.bfloat16, 6)
    model.embed_tokens.weight.data *= model.config.hidden_size**0.5
    model.save_pretrained(root / "transformer")


def write_tokenizer(root: Path) -> None:
    """The tokenizer tests' small vocabulary, with Cosmos 3's special tokens and a plain chat template."""
    tokenizer = AutoTokenizer.from_pretrained(
        Path(__file__).parent.parent / "internal/model/tokenizer/testdata/bpe/tekken"
    )
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|vision_start|>"]})
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(root / "text_tokenizer")
    path = root / "text_tokenizer/tokenizer.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()), separators=(",", ":")), encoding="utf-8")


def write_index(root: Path, index: dict[str, Any], **schedule: Any) -> None:
    scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, **schedule)
    scheduler.save_pretrained(root / "scheduler")
    write_json(root / "model_index.json", {"_class_name": "Cosmos3OmniPipeline"} | PARTS | index)


def pipeline(root: Path, dtype: torch.dtype) -> Any:
    index = json.loads((root / "model_index.json").read_bytes())
    pipe = Cosmos3OmniPipeline(
        transformer=Cosmos3OmniTransformer.from_pretrained(root / "transformer", torch_dtype=dtype),
        text_tokenizer=AutoTokenizer.from_pretrained(root / "text_tokenizer"),
        vae=AutoencoderKLWan.from_pretrained(root / "vae", torch_dtype=dtype),
        scheduler=UniPCMultistepScheduler.from_pretrained(root / "scheduler"),
        enable_safety_checker=False,
        **{key: index[key] for key in ("default_use_system_prompt", "use_native_flow_schedule") if key in index},
    )
    pipe.set_progress_bar_config(disable=True)
    return pipe


def velocity(
    pipe: Any,
    ids: list[int],
    videos: list[torch.Tensor],
    timestep: float,
    *,
    fps: float,
    clean: int,
    actions: torch.Tensor | None = None,
    clean_actions: bool = False,
    domain: int = 0,
) -> tuple[torch.Tensor, torch.Tensor | None]:
    """One pass over a text, clean controls, a target whose first frames may be clean, and any actions."""
    text = pipe._prepare_text_segment(ids, "cpu")
    offset, at, segments = text["vision_start_temporal_offset"], len(ids), []
    for video in videos:
        given = list(range(clean if video is videos[-1] else video.shape[2]))
        segments.append(pipe._prepare_vision_segment(video, False, offset, fps, at, "cpu", given))
        at += segments[-1]["num_vision_tokens"]
    positions = [text["text_mrope_ids"], *(s["vision_mrope_ids"] for s in segments)]
    inputs = {key: text[key] for key in ("input_ids", "text_indexes", "und_len")}
    for key in "vision_sequence_indexes", "vision_mse_loss_indexes":
        inputs[key] = torch.cat([s[key] for s in segments])
    for key in "vision_token_shapes", "vision_noisy_frame_indexes":
        inputs[key] = [s[key][0] for s in segments]
    inputs["vision_timesteps"] = torch.full((len(inputs["vision_mse_loss_indexes"]),), timestep)
    if actions is not None:
        given = list(range(len(actions) * clean_actions))
        segment = pipe._prepare_action_segment(actions, given, offset, fps, at, "cpu")
        positions.append(segment.pop("action_mrope_ids"))
        at += segment.pop("action_len")
        inputs["action_timesteps"] = torch.full((segment.pop("num_noisy_action_tokens"),), timestep)
        inputs |= segment | {"action_tokens": [actions], "action_domain_ids": [torch.tensor([domain])]}
    out = pipe.transformer(**inputs, vision_tokens=videos, position_ids=torch.cat(positions, 1), sequence_length=at)
    return out.sample[-1], out.action[0] if out.action else None


def transformer_pass(pipe: Any, name: str, size: tuple[int, int, int], **case: Any) -> dict[str, torch.Tensor]:
    """One input and output at timestep 937 and 10 fps. x and out hold the target's latents, and then the actions."""
    config, generator = pipe.transformer.config, torch.Generator().manual_seed(4)
    ids = torch.randint(config.vocab_size, (19,), generator=generator)
    shape = (1, config.latent_channel, *size)
    videos = [torch.randn(shape, generator=generator) for _ in range(case.pop("controls", 0) + 1)]
    if count := case.pop("actions", 0):
        case["actions"] = torch.randn(count, config.action_dim, generator=generator)
    video, actions = velocity(pipe, ids.tolist(), videos, 937.0, fps=10, **case)

    def flat(video: torch.Tensor, actions: torch.Tensor | None) -> torch.Tensor:
        return torch.cat([reference.channels_last(video).flatten(), *([] if actions is None else actions)])

    values = {"ids": ids.float(), "x": flat(videos[-1], case.get("actions")), "out": flat(video, actions)}
    values |= {f"control{i}": reference.channels_last(video) for i, video in enumerate(videos[:-1])}
    return {f"{name}.{key}": value for key, value in values.items()}
