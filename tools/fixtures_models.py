"""Write the tiny models in testdata/models, and what diffusers, PyTorch and NumPy make of them.

The widths are awkward on purpose, and the three networks are stored in three formats.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import reference
import torch
from diffusers.pipelines.cosmos.pipeline_cosmos2_video2world import retrieve_latents
from PIL import Image
from safetensors.torch import save_file
from transformers import T5Config

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"
ROOT = TESTDATA / "models"
WIDTH, HEIGHT = 48, 32

# Keys are the flags' names. What a case leaves out takes its recipe's default.
COMMON = {"prompt": "A robot arm lifts a box.", "width": WIDTH, "height": HEIGHT, "steps": 4}
CASES: dict[str, dict[str, Any]] = {
    "diffusers-image": {"recipe": "diffusers", "seed": 5},
    "diffusers-unguided": {"recipe": "diffusers", "guidance-scale": 1, "max-sequence-length": 6},
    "diffusers-to-zero": {"recipe": "diffusers", "final-sigmas-type": "zero", "sigma-max": 20, "sigma-data": 0.5},
    "diffusers-video": {"recipe": "diffusers", "video": "frames", "num-frames": 13, "fps": 10, "sigma-data": 0.5},
    "nvidia-image": {"recipe": "nvidia", "seed": 4294967295},
    "nvidia-video": {"recipe": "nvidia", "image": "frames/f10.png", "num-frames": 9, "negative-prompt": "Rain."},
}


def write_models() -> None:
    t5 = T5Config(vocab_size=256, d_model=22, d_ff=50, d_kv=7, num_heads=3, num_layers=2, feed_forward_proj="relu")
    reference.text_encoder(t5, torch.float32).save_pretrained(ROOT / "txt2img/text_encoder", max_shard_size="30KB")
    vae = reference.vae(torch.float16, base_dim=4, decoder_base_dim=6, dim_mult=[1, 2, 2, 3], num_res_blocks=1)
    vae.save_pretrained(ROOT / "txt2img/vae")
    for task in reference.PIPELINES:
        shape = {"num_attention_heads": 3, "attention_head_dim": 14, "num_layers": 2, "mlp_ratio": 2.5}
        model = reference.transformer(task, torch.bfloat16, text_embed_dim=22, adaln_lora_dim=5, **shape)
        model.save_pretrained(ROOT / task / "transformer")
    reference.link(ROOT / "txt2img/tokenizer", Path("../../tokenizer"))
    reference.finish_layout(ROOT)


def write_frames() -> list[Image.Image]:
    """Stripes that drift. Sorted as text, f10 would come first."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    (TESTDATA / "frames").mkdir(exist_ok=True)
    frames = []
    for i in range(4, 11):
        frames.append(Image.fromarray(np.dstack([(x + 3 * i) % 16 * 16, y * 8, (x + y + i) % 8 * 32]).astype(np.uint8)))
        frames[-1].save(TESTDATA / f"frames/f{i}.png")
    return frames


def run_diffusers(pipe: Any, case: dict[str, Any], context: list[Image.Image]) -> torch.Tensor:
    options = {"video": context, "num_frames": case["num-frames"], "fps": case["fps"]} if context else {}
    latents = pipe(
        prompt=case["prompt"],
        negative_prompt="",
        width=case["width"],
        height=case["height"],
        num_inference_steps=case["steps"],
        guidance_scale=case.get("guidance-scale", 7),
        max_sequence_length=case.get("max-sequence-length", 512),
        generator=torch.Generator().manual_seed(case.get("seed", 0)),
        output_type="latent",
        return_dict=False,
        **options,
    )[0]
    return latents if context else latents.unsqueeze(2)


def statistics(pipe: Any) -> tuple[torch.Tensor, torch.Tensor]:
    config = pipe.vae.config
    return torch.tensor(config.latents_mean).view(1, -1, 1, 1, 1), torch.tensor(config.latents_std).view(1, -1, 1, 1, 1)


def run_nvidia(pipe: Any, case: dict[str, Any], context: list[Image.Image]) -> torch.Tensor:
    """diffusers' networks under NVIDIA's conventions, which docs/predict2.md lists."""
    shape = (1, 16, case.get("num-frames", 1) // 4 + 1, HEIGHT // 8, WIDTH // 8)
    x = torch.from_numpy(np.random.RandomState(case.get("seed", 0)).standard_normal(shape)).float() * 80
    mask, known = torch.zeros(1, 1, *shape[2:]), torch.zeros(shape)
    if context:
        mean, deviation = statistics(pipe)
        posterior = pipe.vae.encode(pipe.video_processor.preprocess_video(context))
        mask[:, :, :1], known[:, :, :1] = 1, (retrieve_latents(posterior, sample_mode="argmax") - mean) / deviation

    def text(prompt: str) -> torch.Tensor:
        return reference.encode_text(pipe.text_encoder, torch.tensor(pipe.tokenizer(prompt).input_ids)) * bool(prompt)

    def denoise(x: torch.Tensor, sigma: float) -> torch.Tensor:
        t, x0 = sigma / (sigma + 1), []
        for prompt in (case["prompt"], case.get("negative-prompt", "")):
            f = pipe.transformer(
                torch.lerp((1 - t) * x, known, mask),
                timestep=torch.where(mask[..., :1, :1] > 0, 0.0001 / 1.0001, t),
                encoder_hidden_states=text(prompt),
                condition_mask=mask if context else None,
                padding_mask=torch.zeros(1, 1, HEIGHT, WIDTH),
            ).sample
            x0.append(torch.lerp((1 - t) * x - t * f, known, mask))
        return x0[0] + (7 if context else 4) * (x0[0] - x0[1])

    sigmas = np.linspace(80 ** (1 / 7), 0.002 ** (1 / 7), case["steps"] + 1) ** 7
    previous = x
    for i in range(case["steps"]):
        x0, h = denoise(x, sigmas[i]), np.log(sigmas[i] / sigmas[i + 1])
        slope = (x0 - previous) / np.log(sigmas[i - 1] / sigmas[i]) if i else 0 * x0
        x, previous = np.exp(-h) * x - np.expm1(-h) * x0 + (h + np.expm1(-h)) * slope, x0
    return denoise(x, sigmas[-1])


def pipelines(frames: list[Image.Image]) -> dict[str, torch.Tensor]:
    values = {}
    for name, own in CASES.items():
        case = COMMON | own
        context = frames[-5:] if "video" in case else frames[-1:] if "image" in case else []
        pipe = reference.pipeline(ROOT, "video2world" if context else "txt2img", torch.float32)
        keys = [key for key in ("final-sigmas-type", "sigma-max", "sigma-data") if key in case]
        pipe.scheduler.register_to_config(**{key.replace("-", "_"): case[key] for key in keys})
        latents = (run_nvidia if case["recipe"] == "nvidia" else run_diffusers)(pipe, case, context)
        mean, deviation = statistics(pipe)
        pixels = pipe.vae.decode(latents * deviation / case.get("sigma-data", 1) + mean).sample
        values[f"{name}.latents"] = reference.channels_last(latents)
        values[f"{name}.levels"] = reference.channels_last((pixels / 2 + 0.5) * 255).round().half()
    return values


def noise() -> dict[str, torch.Tensor]:
    """Two draws from each stream: the first ends inside a pair, or a group of 16."""
    generator = torch.Generator().manual_seed(2**31 + 5)
    values = {"torch": torch.cat([torch.randn(n, generator=generator) for n in (37, 1008)])}
    for name, state in (("numpy", np.random.RandomState(7)), ("numpy-stream", np.random.RandomState([7, 2]))):
        values[name] = torch.cat([torch.from_numpy(state.standard_normal(n)).float() for n in (37, 1008)])
    return values


@torch.no_grad()
def main() -> None:
    write_models()
    passes: dict[str, torch.Tensor] = {}
    for task, size in (("txt2img", (1, 6, 10)), ("video2world", (3, 4, 6))):
        pipe = reference.pipeline(ROOT, task, torch.float32)
        passes |= reference.transformer_pass(pipe.transformer, task, size)
    passes |= reference.text_pass(pipe.text_encoder, 150) | reference.vae_pass(pipe.vae, (13, 16, 24))
    save_file(passes, ROOT / "passes.safetensors")
    save_file(pipelines(write_frames()), ROOT / "pipelines.safetensors")
    cases = {name: COMMON | case for name, case in CASES.items()}
    (ROOT / "pipelines.json").write_text(json.dumps(cases, indent=2) + "\n", encoding="utf-8")
    save_file(noise(), TESTDATA / "noise.safetensors")


if __name__ == "__main__":
    main()
