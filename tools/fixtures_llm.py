"""Write the tiny language models in testdata/llm, and the hidden states that transformers makes with them."""

from pathlib import Path
from typing import Any

import reference
import torch
from safetensors.torch import save_file
from transformers import (
    LlamaConfig,
    LlamaModel,
    Qwen2_5_VLConfig,
    Qwen2_5_VLTextModel,
    Qwen2Config,
    Qwen2Model,
    Qwen3Config,
    Qwen3Model,
)

ROOT = Path(__file__).resolve().parent.parent / "testdata/llm"
SIZES = {"vocab_size": 40, "hidden_size": 24, "intermediate_size": 10, "num_hidden_layers": 2}
TOKENS = {"bos_token_id": None, "eos_token_id": None}
PROMPTS = [[(7 * i * i + 3) % 40 for i in range(9)], [39]]


def write_hidden_states(folder: Path, model: Any, prompts: list[list[int]]) -> None:
    """Write hidden.safetensors, with ids.P for each prompt P and states.P.L after each layer L, all float32."""
    tensors = {}
    for i, ids in enumerate(prompts):
        with torch.no_grad():
            hidden = model(input_ids=torch.tensor([ids]), output_hidden_states=True).hidden_states
        tensors[f"ids.{i}"] = torch.tensor(ids).float()
        tensors |= {f"states.{i}.{layer}": states[0] for layer, states in enumerate(hidden[1:])}
    save_file(tensors, folder / "hidden.safetensors")


def main() -> None:
    def keys(kv_heads: int, rope: dict[str, Any], **more: Any) -> dict[str, Any]:
        heads = {"num_attention_heads": 4, "num_key_value_heads": kv_heads}
        return SIZES | TOKENS | heads | {"rope_parameters": {"rope_type": "default"} | rope} | more

    vision = Qwen2_5_VLConfig(text_config=keys(2, {"rope_theta": 30.0, "mrope_section": [1, 1, 1]}))
    models: dict[str, tuple[Any, Any]] = {
        "llama": (LlamaModel, LlamaConfig(**keys(4, {"rope_theta": 50.0}, attention_bias=True, rms_norm_eps=0.01))),
        "qwen2": (Qwen2Model, Qwen2Config(**keys(1, {"rope_theta": 20.0}, num_hidden_layers=3))),
        "qwen2_5_vl": (Qwen2_5_VLTextModel, vision),
        "qwen3": (Qwen3Model, Qwen3Config(**keys(2, {"rope_theta": 90.0}, head_dim=10))),
    }
    for seed, (name, (architecture, config)) in enumerate(models.items()):
        model = architecture(config.get_text_config()).eval()
        weights = reference.randomize(architecture(config.get_text_config()), torch.bfloat16, seed).state_dict()
        model.load_state_dict(weights)  # randomize would leave RoPE's frequencies unset
        config.save_pretrained(ROOT / name)
        save_file(weights, ROOT / name / "model.safetensors")
        write_hidden_states(ROOT / name, model, PROMPTS)


if __name__ == "__main__":
    main()
