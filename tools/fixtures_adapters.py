"""Write LoHa, LoKr and DoRA adapters with LyCORIS and peft, and the weights that their layers apply.

pip install --no-deps -r tools/requirements-fixtures.txt
python tools/fixtures_adapters.py
"""

import copy
from pathlib import Path
from typing import Any

import torch
from diffusers import CosmosTransformer3DModel
from lycoris.modules import LoConModule, LohaModule, LokrModule
from peft import LoHaConfig, LoKrConfig, LoraConfig, PeftConfig, get_peft_model
from safetensors.torch import save_file

TESTDATA = Path(__file__).resolve().parent.parent / "internal/model/checkpoint/testdata"
OUT = TESTDATA / "adapters"
LAYERS = [
    f"transformer_blocks.0.{name}"
    for name in ("attn1.to_q", "attn1.to_k", "attn1.to_v", "attn1.to_out.0", "ff.net.0.proj", "ff.net.2")
]
Tensors = dict[str, torch.Tensor]

ROWS, COLUMNS = {"weight_decompose": True, "wd_on_out": True}, {"weight_decompose": True, "wd_on_out": False}
LYCORIS: dict[str, list[tuple[Any, dict[str, Any]]]] = {
    "loha": [(LohaModule, {}), (LohaModule, {"rs_lora": True}), (LohaModule, {"use_scalar": True})],
    "lokr": [
        (LokrModule, {"full_matrix": True}),
        (LokrModule, {"lora_dim": 1, "decompose_both": True}),
        (LokrModule, {"factor": 2}),
        (LokrModule, {"factor": 2, "rs_lora": True}),
        (LokrModule, {"factor": 3, "unbalanced_factorization": True}),
        (LokrModule, {"factor": 2, "use_scalar": True}),
    ],
    "dora": [
        (LoConModule, ROWS),
        (LoConModule, COLUMNS),
        (LohaModule, ROWS),
        (LokrModule, ROWS),
        (LoConModule, COLUMNS),
        (LokrModule, ROWS | {"factor": 2}),
    ],
}
PEFT: dict[str, PeftConfig] = {
    "loha": LoHaConfig(r=2, alpha=3, alpha_pattern={"to_k": 5}, target_modules=LAYERS),
    "lokr": LoKrConfig(r=4, alpha=3, rank_pattern={"to_k": 1, "to_v": 6}, decompose_both=True, target_modules=LAYERS),
    "dora": LoraConfig(r=2, lora_alpha=3, use_dora=True, target_modules=LAYERS),
}


def applied(model: torch.nn.Module, layers: list[str]) -> Tensors:
    """The weights that the forward pass applies, as in training. LyCORIS's own merge takes alpha twice."""
    modules = {name: model.get_submodule(name) for name in layers}
    return {f"{name}.weight": m(torch.eye(m.weight.shape[1])).T.contiguous() for name, m in modules.items()}


def randomise(module: torch.nn.Module) -> None:
    for parameter in module.parameters():
        if parameter.requires_grad:
            parameter.copy_(torch.randn_like(parameter))


def write_lycoris(model: torch.nn.Module, method: str) -> Tensors:
    state: Tensors = {}
    layers = LAYERS[: len(LYCORIS[method])]
    for layer, (kind, options) in zip(layers, LYCORIS[method], strict=True):
        name = "lycoris_" + layer.replace(".", "_")
        module = kind(name, model.get_submodule(layer), **{"lora_dim": 2, "alpha": 3} | options).eval()
        randomise(module)
        module.apply_to()
        state |= {key: value.contiguous().clone() for key, value in module.state_dict(prefix=f"{name}.").items()}
    save_file(state, OUT / f"lycoris-{method}.safetensors")
    return applied(model, layers)


def write_peft(model: torch.nn.Module, method: str) -> Tensors:
    adapted = get_peft_model(model, PEFT[method]).eval()
    randomise(adapted)
    adapted.save_pretrained(OUT / f"peft-{method}")
    (OUT / f"peft-{method}" / "README.md").unlink()
    return applied(adapted.base_model.model, LAYERS)


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    OUT.mkdir(exist_ok=True)
    model = CosmosTransformer3DModel.from_pretrained(TESTDATA / "transformer").float().requires_grad_(False)
    model.register_to_config(_name_or_path="")
    merged: Tensors = {}
    for method in LYCORIS:
        for library, write in (("lycoris", write_lycoris), ("peft", write_peft)):
            merged |= {f"{library}-{method}.{k}": v for k, v in write(copy.deepcopy(model), method).items()}
    save_file(merged, OUT / "merged.safetensors")


if __name__ == "__main__":
    main()
