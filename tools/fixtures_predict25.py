"""Write the tiny Cosmos-Predict2.5 in testdata/models/predict25, and what the references make of it.

Usage: fixtures_predict25.py COSMOS_PREDICT2.5_CHECKOUT, for NVIDIA's own scheduler.
"""

import json
import math
import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np
import reference
import to_native
import torch
from diffusers import AutoencoderKLWan, Cosmos2_5_PredictBasePipeline, CosmosTransformer3DModel, UniPCMultistepScheduler
from PIL import Image
from safetensors.torch import save_file
from transformers import AutoTokenizer, Qwen2_5_VLConfig, Qwen2_5_VLForConditionalGeneration, Qwen2VLVideoProcessor
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

REPOSITORY = Path(__file__).resolve().parent.parent
TESTDATA = REPOSITORY / "testdata"
ROOT = TESTDATA / "models/predict25"
PROMPT = "A robot arm lifts a box."
PIXELS = {"shortest_edge": 4 * 28 * 28, "longest_edge": 16384 * 28 * 28}  # as in the released preprocessor_config.json

# Keys are the flags' names. What a case leaves out takes its recipe's default. A case with no input is text2world.
COMMON = {"prompt": PROMPT, "negative-prompt": "Rain.", "width": 48, "height": 32, "num-frames": 9, "steps": 4}
COMMON |= {"max-sequence-length": 100, "seed": 3}
CASES: dict[str, dict[str, Any]] = {
    "diffusers-text": {"recipe": "diffusers", "guidance-scale": 1, "max-sequence-length": 80},
    "diffusers-image": {"recipe": "diffusers", "image": "frames/f10.png", "width": 32, "height": 48},
    "diffusers-video": {"recipe": "diffusers", "video": "frames", "width": 32},
    "nvidia-image": {"image": "frames/f10.png", "guidance-scale": 1},
    "nvidia-shifted": {"video": "frames", "preset": "2.5-14b"},
    "distilled": {"preset": "2.5-2b-distilled", "negative-prompt": ""},
}


def write_model(root: Path, text: dict[str, Any], vision: dict[str, Any], transformer: dict[str, Any]) -> None:
    """Write all of a model's folder but its VAE."""
    tokens = {"vocab_size": 460, "bos_token_id": None, "eos_token_id": None}
    config = Qwen2_5_VLConfig(text_config=text | tokens, vision_config=vision, tie_word_embeddings=False)
    with torch.device("meta"):
        encoder = Qwen2_5_VLForConditionalGeneration(config)
    reference.randomize(encoder, torch.bfloat16, 25).save_pretrained(root / "text_encoder")
    (root / "text_encoder/generation_config.json").unlink()
    projection = {
        "use_crossattn_projection": True,
        "crossattn_proj_in_channels": text["hidden_size"] * text["num_hidden_layers"],
        "encoder_hidden_states_channels": transformer["text_embed_dim"],
    }
    model = reference.transformer("video2world", torch.bfloat16, **transformer, **projection)
    model.save_pretrained(root / "transformer")
    flow = {"prediction_type": "flow_prediction", "use_flow_sigmas": True, "use_karras_sigmas": True}
    UniPCMultistepScheduler(sigma_max=90.0, sigma_min=0.02, **flow).save_pretrained(root / "scheduler")
    (root / "model_index.json").write_text(json.dumps({"_class_name": "Cosmos2_5_PredictBasePipeline"}) + "\n")
    tokenizer = REPOSITORY / "internal/model/tokenizer/testdata/bpe/qwen2"
    reference.link(
        root / "tokenizer", Path("../../..", tokenizer.relative_to(REPOSITORY)) if root == ROOT else tokenizer
    )


def pipeline(root: Path) -> Any:
    pipe = Cosmos2_5_PredictBasePipeline(
        text_encoder=Qwen2_5_VLForConditionalGeneration.from_pretrained(root / "text_encoder", dtype=torch.float32),
        tokenizer=AutoTokenizer.from_pretrained(root / "tokenizer"),
        transformer=CosmosTransformer3DModel.from_pretrained(root / "transformer", torch_dtype=torch.float32),
        vae=AutoencoderKLWan.from_pretrained(root / "vae", torch_dtype=torch.float32),
        scheduler=UniPCMultistepScheduler.from_pretrained(root / "scheduler"),
        safety_checker=reference.NoGuard(),
    )
    pipe.set_progress_bar_config(disable=True)
    return pipe


def features(pipe: Any, pixels: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
    steps, rows, columns = grid[0].tolist()
    return pipe.text_encoder.model.visual(pixels, grid_thw=grid).pooler_output.view(steps, rows // 2, columns // 2, -1)


def clip_features(pipe: Any, frames: np.ndarray) -> torch.Tensor:
    inputs = Qwen2VLVideoProcessor(do_resize=False, cap_pixels_per_frame=False)(videos=[frames], return_tensors="pt")
    return features(pipe, inputs["pixel_values_videos"], inputs["video_grid_thw"])


def passes(pipe: Any, cells: tuple[int, int]) -> dict[str, torch.Tensor]:
    """One pass of the text encoder with its projection, and one of the vision tower on three frames of a pattern."""
    t, y, x, channel = np.mgrid[:3, : 28 * cells[0], : 28 * cells[1], :3]
    frames = ((x * x + 7 * y * (channel + 1) + x * y + 50 * t) % 256).astype(np.uint8)
    text = pipe.transformer.crossattn_proj(pipe._get_prompt_embeds(PROMPT))[0]
    return {"text": text, "vision": clip_features(pipe, frames)}


def run_diffusers(pipe: Any, case: dict[str, Any], context: list[Image.Image]) -> torch.Tensor:
    keys = ("prompt", "negative-prompt", "width", "height", "num-frames", "max-sequence-length", "guidance-scale")
    options = {key.replace("-", "_"): case[key] for key in keys if key in case}
    generator = torch.Generator().manual_seed(case["seed"])
    if context:
        options |= {"image": context[0]} if "image" in case else {"video": context}
    return pipe(num_inference_steps=case["steps"], generator=generator, output_type="latent", **options)[0]


def run_nvidia(pipe: Any, case: dict[str, Any], context: list[Image.Image], scheduler: Any) -> torch.Tensor:
    """diffusers' networks under NVIDIA's scheduler and conventions, which docs/predict2.5.md lists."""
    shape = (1, 16, case["num-frames"] // 4 + 1, case["height"] // 8, case["width"] // 8)
    noise = torch.from_numpy(np.random.RandomState(case["seed"]).standard_normal(shape)).float()
    mask, known = torch.zeros(1, 1, *shape[2:]), torch.zeros(shape)
    if context:
        latents = pipe.vae.encode(pipe.video_processor.preprocess_video(context)).latent_dist.mode()
        count = latents.shape[2]
        mask[:, :, :count], known[:, :, :count] = 1, (latents - pipe.latents_mean) * pipe.latents_std
    post_trained = "preset" not in case

    def velocity(x: torch.Tensor, t: float, prompt: str) -> torch.Tensor:
        v = pipe.transformer(
            torch.lerp(x, known, mask),
            timestep=torch.where(mask[..., :1, :1] > 0, 0.0001 if post_trained else t, t),
            encoder_hidden_states=pipe._get_prompt_embeds(prompt, case["max-sequence-length"]),
            condition_mask=mask,
            padding_mask=torch.zeros(1, 1, case["height"], case["width"]),
        ).sample
        return torch.lerp(v, noise - known, mask)

    x = noise
    if case.get("preset") == "2.5-2b-distilled":  # TrigFlow, in which x = cos(angle) x0 + sin(angle) noise
        x0 = 0 * noise
        for angle in math.pi / 2, math.atan(15), math.atan(5), math.atan(5 / 3):
            cos, sin = math.cos(angle), math.sin(angle)
            x, t = (cos * x0 + sin * noise) / (cos + sin), sin / (cos + sin)
            x0 = x - t * velocity(x, t, case["prompt"])
        return x0
    scheduler.set_timesteps(case["steps"], device="cpu", shift=5.0, use_kerras_sigma=post_trained)
    for timestep in scheduler.timesteps:
        cond, uncond = (velocity(x, int(timestep) / 1000, case[key]) for key in ("prompt", "negative-prompt"))
        x = scheduler.step(cond + case.get("guidance-scale", 7) * (cond - uncond), timestep, x, return_dict=False)[0]
    return x


@torch.no_grad()
def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    theirs = runpy.run_path(f"{sys.argv[1]}/cosmos_predict2/_src/predict2/models/fm_solvers_unipc.py")
    rope = {"rope_type": "default", "rope_theta": 300.0, "mrope_section": [1, 1, 2]}
    text = {"hidden_size": 16, "intermediate_size": 22, "num_hidden_layers": 3, "rope_parameters": rope}
    vision = {"depth": 3, "hidden_size": 16, "intermediate_size": 10, "out_hidden_size": 6, "num_heads": 2}
    blocks = {"num_attention_heads": 2, "attention_head_dim": 12, "num_layers": 2, "mlp_ratio": 1.5}
    write_model(
        ROOT,
        text | {"num_attention_heads": 2, "num_key_value_heads": 1},
        vision | {"window_size": 56, "fullatt_block_indexes": [1]},
        blocks | {"text_embed_dim": 10, "adaln_lora_dim": 5},
    )
    reference.link(ROOT / "vae", Path("../txt2img/vae"))
    pipe = pipeline(ROOT)
    state = {f"net.{to_native.native_name(name)}": x.bfloat16() for name, x in pipe.transformer.state_dict().items()}
    torch.save(state, ROOT / "native.pt")

    frames = [Image.open(TESTDATA / f"frames/f{i}.png") for i in range(6, 11)]
    values, cases = passes(pipe, (5, 7)), {name: COMMON | case for name, case in CASES.items()}
    for name, case in cases.items():
        context = frames if "video" in case else frames[-1:] if "image" in case else []
        if case.get("recipe") == "diffusers":
            latents = run_diffusers(pipe, case, context)
        else:
            latents = run_nvidia(pipe, case, context, theirs["FlowUniPCMultistepScheduler"](shift=1))
        values[name] = reference.channels_last(latents)
    save_file(values, ROOT / "passes.safetensors")
    (ROOT / "cases.json").write_text(json.dumps(cases, indent=2) + "\n", encoding="utf-8")

    # A batch of prep's: a picture, which transformers resizes, and a clip of five frames.
    inputs = Qwen2VLImageProcessorPil(size=PIXELS)(images=frames[-1:], return_tensors="pt")
    picture = features(pipe, inputs["pixel_values"], inputs["image_grid_thw"])
    size = (28 * picture.shape[2], 28 * picture.shape[1])
    clip = clip_features(pipe, np.stack([frame.resize(size, Image.Resampling.BICUBIC) for frame in frames]))
    batch = torch.nn.utils.rnn.pad_sequence([picture, clip], batch_first=True)
    save_file({"vision_features": batch}, ROOT / "prep.safetensors")


if __name__ == "__main__":
    main()
