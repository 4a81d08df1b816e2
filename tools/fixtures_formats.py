"""Write the test files of internal/model/weights and internal/model/checkpoint with torch, diffusers and peft.

python tools/fixtures_formats.py
"""

import argparse
import collections
import copy
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKLWan, CosmosTransformer3DModel
from diffusers.loaders import CosmosLoraLoaderMixin
from diffusers.loaders.single_file_utils import (
    convert_cosmos_transformer_checkpoint_to_diffusers,
    convert_wan_vae_to_diffusers,
)
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, inject_adapter_in_model
from safetensors.torch import save_file
from to_native import native_name

MODEL = Path(__file__).resolve().parent.parent / "internal/model"
Tensors = dict[str, torch.Tensor]


class Trap:
    """Prints when it is unpickled by anything that runs code."""

    def __reduce__(self) -> tuple[Any, ...]:
        return print, ("pickled code ran",)


def write_views(out: Path) -> None:
    """One state dict in each of torch.save's formats, and what reading it should give."""
    cube = torch.randn(3, 4, 5)
    tagged = torch.randn(2)
    tagged.note = "a tensor with an attribute"
    tensors = {
        "plain": cube,
        "bf16": torch.randn(3).bfloat16(),
        "fp16": torch.randn(3, 1).half(),
        "offset": cube[1],
        "permuted": cube.permute(2, 0, 1),
        "stepped": cube[1:, ::2, 1:4],
        "scalar": torch.tensor(1.5),
        "empty": torch.zeros(0, 3),
        "parameter": torch.nn.Parameter(torch.randn(2, 2)),
        "tagged": tagged,
    }
    state = {
        "model": collections.OrderedDict(tensors),
        "other": collections.defaultdict(list, step=torch.tensor(7), expanded=torch.ones(1).expand(10**6, 10**6)),
        "leftovers": [Trap(), io.BytesIO(b"\x00\xff"), argparse.Namespace(rate=0.1), {1}, frozenset({2}), -(2**70)],
        "more": (None, True, b"x" * 300, bytearray(3), "y" * 300, 70000, 2**40, torch.bfloat16, {0: cube}),
    }
    torch.save(state, out / "views.pt")
    torch.save(state, out / "views-protocol5.pt", pickle_protocol=5)
    torch.save(state, out / "views-legacy.pt", _use_new_zipfile_serialization=False)
    save_file({f"model.{k}": v.detach().contiguous().clone() for k, v in tensors.items()}, out / "views.safetensors")


def write_fp8(out: Path) -> None:
    """Every fp8 value, bare and under the scales that ComfyUI writes."""
    codes = torch.arange(256, dtype=torch.uint8).reshape(4, 64)
    e4m3, e5m2 = codes.view(torch.float8_e4m3fn), codes.view(torch.float8_e5m2)
    scale, rows = torch.tensor(0.0123), torch.rand(4, 1)
    stored = {
        "scaled_fp8": torch.zeros(0, dtype=torch.float8_e4m3fn),
        "e4m3.weight": e4m3.clone(),
        "e5m2.weight": e5m2.clone(),
        "scaled.weight": e4m3.clone(),
        "scaled.scale_weight": scale,
        "scaled.scale_input": torch.tensor(1.0),
        "rows.weight": e4m3.clone(),
        "rows.weight_scale": rows,
    }
    save_file(stored, out / "fp8.safetensors")
    torch.save(stored, out / "fp8.pt")
    values = {
        "e4m3": e4m3.bfloat16(),
        "e5m2": e5m2.bfloat16(),
        "scaled": e4m3.float() * scale,
        "rows": e4m3.float() * rows,
    }
    save_file({f"{k}.weight": v for k, v in values.items()}, out / "fp8-values.safetensors")


def tiny_transformer() -> CosmosTransformer3DModel:
    model = CosmosTransformer3DModel(
        in_channels=2,
        out_channels=1,
        num_attention_heads=1,
        attention_head_dim=12,
        num_layers=1,
        mlp_ratio=2.0,
        text_embed_dim=5,
        adaln_lora_dim=2,
        extra_pos_embed_type=None,
    )
    for parameter in model.parameters():
        parameter.data = torch.randn_like(parameter).bfloat16().float()
    return model


def as_native(state: Tensors) -> torch.nn.Module:
    """A tree of modules with NVIDIA's names, for peft to adapt as NVIDIA's trainer has it do."""
    root = torch.nn.Module()
    for name, weight in state.items():
        *parents, leaf, _ = native_name(name).split(".")
        node = root
        for parent in parents:
            if not hasattr(node, parent):
                node.add_module(parent, torch.nn.Module())
            node = getattr(node, parent)
        layer = torch.nn.Linear(*reversed(weight.shape), bias=False) if weight.ndim == 2 else torch.nn.Module()
        layer.weight = torch.nn.Parameter(weight.clone())
        node.add_module(leaf, layer)
    return root


def to_diffusers(net: torch.nn.Module) -> Tensors:
    return convert_cosmos_transformer_checkpoint_to_diffusers(net.state_dict(prefix="net."))


def merged_weights(adapted: torch.nn.Module) -> Tensors:
    """The adapted layers as peft merges them."""
    layers = {name: layer for name, layer in adapted.named_modules() if hasattr(layer, "lora_A")}
    return {f"{k}.weight": (v.base_layer.weight + v.get_delta_weight("default")).detach() for k, v in layers.items()}


def write_native(model: CosmosTransformer3DModel, out: Path) -> None:
    """A training checkpoint with an adapter, whose EMA copy is the plain model."""
    plain = as_native(model.state_dict())
    torch.testing.assert_close(to_diffusers(plain), dict(model.state_dict()))
    targets = ["q_proj", "k_proj", "v_proj", "output_proj", "mlp.layer1", "mlp.layer2"]
    config = LoraConfig(r=2, lora_alpha=6, init_lora_weights=False, target_modules=targets)
    adapted = inject_adapter_in_model(config, copy.deepcopy(plain))
    state = adapted.state_dict(prefix="net.") | plain.bfloat16().state_dict(prefix="net_ema.")
    state["net.accum_iteration"] = torch.tensor(1000)
    state["net.pos_embedder.seq"] = torch.arange(4.0)
    state["net.t_embedding_norm._extra_state"] = io.BytesIO()
    state["net.blocks.0.self_attn.q_norm._extra_state"] = torch.zeros(0, dtype=torch.uint8)
    torch.save(state, out / "native.pt")
    names = {native_name(name): name for name in model.state_dict()}
    save_file({names[k]: v for k, v in merged_weights(adapted).items()}, out / "native-merged.safetensors")


def write_adapters(model: CosmosTransformer3DModel, out: Path) -> None:
    """One adapter as peft saves it and as diffusers does, with every option that changes its strength."""
    config = LoraConfig(
        r=2,
        lora_alpha=3,
        use_rslora=True,
        rank_pattern={"to_v": 3},
        alpha_pattern={"attn2.to_q": 10, r"^transformer_blocks\.0\.ff\.net\.2": 7},
        init_lora_weights=False,
        target_modules=r".*\.(to_q|to_v|to_out\.0|ff\.net\.2)",
    )
    adapted = get_peft_model(copy.deepcopy(model), config)
    adapted.save_pretrained(out / "peft")
    (out / "peft" / "README.md").unlink()
    inner = adapted.base_model.model
    CosmosLoraLoaderMixin.save_lora_weights(
        out,
        transformer_lora_layers=get_peft_model_state_dict(inner),
        transformer_lora_adapter_metadata=config.to_dict(),
        weight_name="diffusers-lora.safetensors",
    )
    save_file(merged_weights(inner), out / "peft-merged.safetensors")


def wan_layers() -> Iterator[str]:
    """The layers of the Wan 2.1 VAE under their original names."""

    def residual(at: str, widens: bool = False) -> list[str]:
        return [f"{at}.residual.{i}" for i in (0, 2, 3, 6)] + [f"{at}.shortcut"] * widens

    def sequence(at: str, length: int, spatial: set[int], temporal: set[int], widening: set[int]) -> Iterator[str]:
        for i in range(length):
            yield from [f"{at}.{i}.resample.1"] if i in spatial else residual(f"{at}.{i}", i in widening)
            yield from [f"{at}.{i}.time_conv"] * (i in temporal)

    yield from ["conv1", "conv2"]
    yield from sequence("encoder.downsamples", 11, {2, 5, 8}, {5, 8}, {3, 6})
    yield from sequence("decoder.upsamples", 15, {3, 7, 11}, {3, 7}, {4})
    for half in ("encoder", "decoder"):
        yield from residual(f"{half}.middle.0") + residual(f"{half}.middle.2")
        yield from (
            f"{half}.{x}" for x in ("conv1", "middle.1.norm", "middle.1.to_qkv", "middle.1.proj", "head.0", "head.2")
        )


def write_wan_names(out: Path) -> None:
    """Each tensor's original name, diffusers' name for it, and its shape in the released VAE."""
    norms = (".residual.0", ".residual.3", ".norm", ".head.0")
    names = [f"{at}.{x}" for at in wan_layers() for x in (["gamma"] if at.endswith(norms) else ["weight", "bias"])]
    original = convert_wan_vae_to_diffusers({name: name for name in names})
    with torch.device("meta"):
        state = AutoencoderKLWan().state_dict()
    assert original.keys() == state.keys() and len(names) == len(state)
    lines = [" ".join([original[name], name, *map(str, value.shape)]) for name, value in state.items()]
    (out / "wan-names.txt").write_text("\n".join(lines) + "\n")


def main() -> None:
    torch.manual_seed(0)
    weights, checkpoint = MODEL / "weights" / "testdata", MODEL / "checkpoint" / "testdata"
    weights.mkdir(exist_ok=True)
    write_views(weights)
    write_fp8(weights)
    model = tiny_transformer()
    copy.deepcopy(model).bfloat16().save_pretrained(checkpoint / "transformer")
    write_native(model, checkpoint)
    write_adapters(model, checkpoint)
    write_wan_names(checkpoint)


if __name__ == "__main__":
    main()
