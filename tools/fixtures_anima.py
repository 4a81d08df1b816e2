"""Write the tiny Anima in testdata/models/anima, and what diffusers makes of it.

fullsize.py and bench_anima.py use the same functions at the real widths.
"""

import json
from pathlib import Path
from typing import Any

import reference
import torch
from diffusers import (
    AnimaAutoBlocks,
    AnimaTextConditioner,
    AutoencoderKLQwenImage,
    CosmosTransformer3DModel,
    FlowMatchEulerDiscreteScheduler,
)
from PIL import Image
from safetensors.torch import load_file, save_file
from to_native import native_name
from transformers import AutoTokenizer, PreTrainedTokenizerFast, Qwen3Config, Qwen3Model

PROJECT = Path(__file__).resolve().parent.parent
ROOT = PROJECT / "testdata/models/anima"
QWEN_TOKENIZER = PROJECT / "internal/model/tokenizer/testdata/bpe/qwen2"
WEIGHTS = "diffusion_pytorch_model.safetensors"

# Keys are the flags' names.
COMMON = {"prompt": "A robot arm lifts a box.", "width": 48, "height": 32, "steps": 4, "recipe": "diffusers"}
CASES: dict[str, dict[str, Any]] = {
    "image": {"seed": 5, "negative-prompt": "Rain (grey:2)."},
    "truncated": {"max-sequence-length": 6, "guidance-scale": 2.5},
    "past-the-padding": {"prompt": "A box. " * 200, "max-sequence-length": 530, "guidance-scale": 1},
    "from-image": {"init-image": "frames/f10.png", "strength": 0.7},
    "lora": {"lora": "models/anima/lora.safetensors"},
}
# Each layer of the LoRA under kohya's name, with its network and its name there.
LORA = {
    "lora_unet_blocks_2_cross_attn_v_proj": ("transformer", "transformer_blocks.2.attn2.to_v"),
    "lora_unet_llm_adapter_blocks_1_mlp_0": ("text_conditioner", "blocks.1.mlp.0"),
    "lora_te_layers_0_self_attn_o_proj": ("text_encoder", "layers.0.self_attn.o_proj"),
}


def write_model(root: Path, text: dict[str, Any], adapter: dict[str, Any], transformer: dict[str, Any]) -> None:
    """Write all but the VAE and the tokenizers, with random weights in bf16."""
    with torch.device("meta"):
        qwen = Qwen3Model(Qwen3Config(rope_parameters={"rope_type": "default", "rope_theta": 1e6}, **text))
        conditioner = AnimaTextConditioner(source_dim=text["hidden_size"], **adapter)
    reference.randomize(qwen, torch.bfloat16, 6).save_pretrained(root / "text_encoder")
    reference.randomize(conditioner, torch.bfloat16, 7).save_pretrained(root / "text_conditioner")
    width = conditioner.config.target_dim
    model = reference.transformer("txt2img", torch.bfloat16, text_embed_dim=width, **transformer)
    model.save_pretrained(root / "transformer")
    FlowMatchEulerDiscreteScheduler(shift=3.0).save_pretrained(root / "scheduler")
    (root / "modular_model_index.json").write_text('{"_class_name": "AnimaModularPipeline"}\n', encoding="utf-8")


def write_comfyui(root: Path) -> None:
    """Write the transformer with its adapter, and the text encoder, as ComfyUI's single files."""
    (root / "comfyui").mkdir(exist_ok=True)
    state = {f"net.{native_name(name)}": value for name, value in load_file(root / "transformer" / WEIGHTS).items()}
    adapter = load_file(root / "text_conditioner" / WEIGHTS)
    state |= {f"net.llm_adapter.{name}": value for name, value in adapter.items()}
    save_file(state, root / "comfyui/anima.safetensors")
    text = load_file(root / "text_encoder/model.safetensors")
    save_file({f"model.{name}": value for name, value in text.items()}, root / "comfyui/qwen.safetensors")


def pipeline(root: Path, dtype: torch.dtype = torch.float32) -> Any:
    pipe = AnimaAutoBlocks().init_pipeline()
    pipe.register_components(
        text_encoder=Qwen3Model.from_pretrained(root / "text_encoder", dtype=dtype),
        tokenizer=PreTrainedTokenizerFast.from_pretrained(root / "tokenizer"),
        t5_tokenizer=AutoTokenizer.from_pretrained(root / "t5_tokenizer"),
        text_conditioner=AnimaTextConditioner.from_pretrained(root / "text_conditioner", torch_dtype=dtype),
        transformer=CosmosTransformer3DModel.from_pretrained(root / "transformer", torch_dtype=dtype),
        vae=autoencoder(root / "vae").to(dtype),
        scheduler=FlowMatchEulerDiscreteScheduler.from_pretrained(root / "scheduler"),
    )
    pipe.set_progress_bar_config(disable=True)
    return pipe


def autoencoder(folder: Path) -> Any:
    """Qwen-Image's VAE is Wan 2.1's, but its class cannot give the decoder another width, as the tiny one has."""
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    same = config.get("decoder_base_dim") in (None, config["base_dim"])
    return (AutoencoderKLQwenImage if same else reference.AutoencoderKLWan).from_pretrained(folder)


def passes(root: Path, tokens: int, queries: int) -> dict[str, torch.Tensor]:
    """One input and output of Qwen3 and the adapter together."""
    qwen = Qwen3Model.from_pretrained(root / "text_encoder", dtype=torch.float32)
    adapter = AnimaTextConditioner.from_pretrained(root / "text_conditioner", torch_dtype=torch.float32)
    generator = torch.Generator().manual_seed(8)
    source = torch.randint(qwen.config.vocab_size, (1, tokens), generator=generator)
    target = torch.randint(adapter.config.target_vocab_size, (1, queries), generator=generator)
    text = adapter(qwen(source).last_hidden_state, target)[0, :queries]
    return {"tokens": source[0].float(), "queries": target[0].float(), "text": text.contiguous()}


def merge_lora(pipe: Any) -> None:
    """Write a LoRA of rank 2 and alpha 1, and add it to the pipeline's weights."""
    state: dict[str, torch.Tensor] = {}
    generator = torch.Generator().manual_seed(9)
    for key, (network, layer) in LORA.items():
        weight = getattr(pipe, network).get_submodule(layer).weight
        up, down = (torch.randn(shape, generator=generator) / 2 for shape in ((len(weight), 2), (2, weight.shape[1])))
        weight += up @ down / 2
        state |= {f"{key}.lora_up.weight": up, f"{key}.lora_down.weight": down, f"{key}.alpha": torch.tensor(1.0)}
    save_file(state, ROOT / "lora.safetensors")


def generate(case: dict[str, Any]) -> torch.Tensor:
    pipe, options = pipeline(ROOT), {}
    if "lora" in case:
        merge_lora(pipe)
    if "init-image" in case:
        options = {"image": Image.open(PROJECT / "testdata" / case["init-image"]), "strength": case["strength"]}
    pipe.guider.guidance_scale = case.get("guidance-scale", 4.0)
    latents = pipe(
        prompt=case["prompt"],
        negative_prompt=case.get("negative-prompt", ""),
        width=case["width"],
        height=case["height"],
        num_inference_steps=case["steps"],
        max_sequence_length=case.get("max-sequence-length", 512),
        generator=torch.Generator().manual_seed(case.get("seed", 0)),
        output="latents",
        **options,
    )
    return reference.channels_last(latents)


@torch.no_grad()
def main() -> None:
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 6}
    vocabulary = len(PreTrainedTokenizerFast.from_pretrained(QWEN_TOKENIZER))
    adapter = {"target_vocab_size": 256, "target_dim": 10, "model_dim": 18, "mlp_ratio": 1.5, "num_attention_heads": 3}
    write_model(
        ROOT,
        heads | {"vocab_size": vocabulary, "hidden_size": 14, "intermediate_size": 20, "num_hidden_layers": 2},
        adapter | {"num_layers": 2},
        {"num_attention_heads": 1, "attention_head_dim": 20, "num_layers": 3, "adaln_lora_dim": 4},
    )
    write_comfyui(ROOT)
    reference.link(ROOT / "vae", Path("../txt2img/vae"))
    reference.link(ROOT / "t5_tokenizer", Path("../../tokenizer"))
    reference.link(ROOT / "tokenizer", "../../.." / QWEN_TOKENIZER.relative_to(PROJECT))
    cases = {name: COMMON | case for name, case in CASES.items()}
    save_file(
        passes(ROOT, 37, 21) | {name: generate(case) for name, case in cases.items()}, ROOT / "passes.safetensors"
    )
    (ROOT / "cases.json").write_text(json.dumps(cases, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
