"""Write the quantized test files of internal/model/weights with the packages gguf and comfy-kitchen.

pip install -r tools/requirements-fixtures.txt && python tools/fixtures_quantized.py
"""

import json
from pathlib import Path

import gguf
import numpy as np
import torch
from comfy_kitchen.backends.eager import quantization as kitchen
from gguf import GGMLQuantizationType as Type
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parent.parent / "internal/model/weights/testdata"
Tensors = dict[str, torch.Tensor]


def blocks(rng: np.random.Generator, kind: Type, rows: int, count: int) -> np.ndarray:
    """Random bytes, since gguf cannot quantize to the K types. A block that is not finite is drawn again."""
    kept: list[np.ndarray] = []
    while len(kept) < rows * count:
        block = rng.integers(0, 256, gguf.GGML_QUANT_SIZES[kind][1], dtype=np.uint8)
        with np.errstate(invalid="ignore"):
            if np.isfinite(gguf.dequantize(block, kind)).all():
                kept.append(block)
    return np.stack(kept).reshape(rows, -1)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_gguf() -> Tensors:
    rng, values = np.random.default_rng(0), {}
    writer = gguf.GGUFWriter(FOLDER / "blocks.gguf", "cosmos")
    writer.add_custom_alignment(64)
    writer.add_array("words", ["to", "be", "skipped"])
    writer.add_array("lists", [[1, 2], [3]])
    writer.add_float64("number", 0.5)
    for name in ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K"):
        data = blocks(rng, Type[name], 2, 2)
        writer.add_tensor(name, data, raw_dtype=Type[name])
        values[name] = gguf.dequantize(data, Type[name])
    for name in ("F32", "F16", "BF16"):
        data = gguf.quantize(rng.normal(size=(2, 3, 5)).astype(np.float32), Type[name])
        writer.add_tensor(name, data, raw_dtype=Type[name])
        values[name] = gguf.dequantize(data, Type[name])
    data = blocks(rng, Type.Q8_0, 3, 1)  # as ComfyUI-GGUF stores rows that are no whole number of blocks
    writer.add_tensor("reshaped", data, raw_dtype=Type.Q8_0)
    writer.add_array("comfy.gguf.orig_shape.reshaped", [4, 24])
    values["reshaped"] = gguf.dequantize(data, Type.Q8_0).reshape(4, 24)
    writer.add_tensor("Q3_K", blocks(rng, Type.Q3_K, 1, 1), raw_dtype=Type.Q3_K)
    finish(writer)
    return {name: torch.tensor(value) for name, value in values.items()}


def write_names() -> None:
    """Write llama.cpp's name for each of transformers' names."""
    qwen = [f"self_attn.{part}" for part in ("q_proj", "k_proj", "v_proj", "o_proj", "q_norm", "k_norm")]
    qwen += ["mlp.gate_proj", "mlp.up_proj", "mlp.down_proj", "input_layernorm", "post_attention_layernorm"]
    t5 = [f"0.SelfAttention.{part}" for part in ("q", "k", "v", "o", "relative_attention_bias")]
    t5 += ["0.layer_norm", "1.layer_norm", "1.DenseReluDense.wi", "1.DenseReluDense.wo"]
    layers = {
        gguf.MODEL_ARCH.QWEN3: ["model.embed_tokens", "model.norm", "lm_head", *(f"model.layers.1.{n}" for n in qwen)],
        gguf.MODEL_ARCH.T5ENCODER: ["shared", "encoder.final_layer_norm", *(f"encoder.block.1.layer.{n}" for n in t5)],
    }
    names = {
        gguf.MODEL_ARCH_NAMES[arch]: {f"{gguf.TensorNameMap(arch, 2).get_name(n)}.weight": f"{n}.weight" for n in own}
        for arch, own in layers.items()
    }
    (FOLDER / "llama-cpp-names.json").write_text(json.dumps(names, indent=1) + "\n", encoding="utf-8")


def write_int8() -> Tensors:
    """The three layers are described in a tensor, in the header, and as not rotated."""
    torch.manual_seed(0)
    file: Tensors = {}
    values, weight = {}, torch.randn(3, 512)
    rotated = {"format": "int8_tensorwise", "convrot": True}
    for layer, group in (("net.tensor", 256), ("net.header", 64)):
        levels, scales = kitchen.quantize_int8_convrot_weight(weight, group)
        file |= {f"{layer}.weight": levels, f"{layer}.weight_scale": scales}
        values[f"{layer}.weight"] = kitchen.dequantize_int8_convrot_weight(levels, scales, group)
    levels, scale = kitchen.quantize_int8_tensorwise(weight)
    file |= {"net.plain.weight": levels, "net.plain.weight_scale": scale}
    values["net.plain.weight"] = kitchen.dequantize_int8_simple(levels, scale)
    for layer, description in (("net.tensor", rotated), ("net.plain", {"format": "int8_tensorwise"})):
        file[f"{layer}.comfy_quant"] = torch.tensor(list(json.dumps(description).encode()), dtype=torch.uint8)
    header = {"format_version": "1.0", "layers": {"header": rotated | {"convrot_groupsize": 64}}}
    save_file(file, FOLDER / "int8.safetensors", {"_quantization_metadata": json.dumps(header)})

    x, bias = torch.randn(2, 512), torch.randn(3)
    x[:, 7] *= 50
    stored = file["net.tensor.weight"], file["net.tensor.weight_scale"]
    y = kitchen.int8_linear(x, *stored, bias, torch.float32, convrot=True)
    save_file({"weight": weight, "bias": bias, "x": x, "y": y}, FOLDER / "int8-linear.safetensors")
    return values


def main() -> None:
    write_names()
    save_file(write_gguf(), FOLDER / "blocks-values.safetensors")
    save_file(write_int8(), FOLDER / "int8-values.safetensors")


if __name__ == "__main__":
    main()
