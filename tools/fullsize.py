"""fullsize.py DIR [passes]: write the 2B checkpoints at their real shapes, with random weights (18 GB).

DIR/txt2img and DIR/video2world are in the published layout. Parts that are there already are kept.
DIR/anima is all of Anima at its real shapes, with a small tokenizer for Qwen3 (5.4 GB).

With passes, it also writes what the Go tests compare with when COSMOS_FULL_SIZE names DIR: in each
passes.safetensors, one float32 pass of each network by diffusers and transformers.
DIR/predict25 then has Predict2.5's real widths, but 2 of its 28 text layers, 3 of its 32 vision blocks,
one block of its transformer and a small vocabulary (1.3 GB).
"""

import json
import math
import shutil
import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import fixtures_anima
import fixtures_predict25
import reference
import torch
from diffusers import AutoencoderKLWan, CosmosTransformer3DModel
from huggingface_hub import snapshot_download
from safetensors.torch import save_file
from transformers import T5Config, T5EncoderModel

T5_11B = T5Config(d_model=1024, d_ff=65536, d_kv=128, num_heads=128, num_layers=24, feed_forward_proj="relu")
TOKENIZER_FILES = ["spiece.model", "tokenizer.json", "tokenizer_config.json"]


def save(folder: Path, write: Callable[[Path], object]) -> None:
    if folder.exists():
        return
    print("writing", folder, file=sys.stderr)
    partial = folder.with_suffix(".partial")
    partial.mkdir(parents=True, exist_ok=True)
    write(partial)
    partial.rename(folder)


def write_text_encoder(folder: Path) -> None:
    """A shard at a time, since the whole takes 10 GB."""
    with torch.device("meta"):
        model = T5EncoderModel(T5_11B)
    T5_11B.save_pretrained(folder)
    weights, shards = reference.random_weights(model, torch.bfloat16, 1), 8
    files: dict[str, str] = {}
    for i in range(shards):
        shard = dict(islice(weights, math.ceil(len(list(model.parameters())) / shards)))
        file = f"model-{i + 1:05}-of-{shards:05}.safetensors"
        save_file(shard, folder / file, {"format": "pt"})
        files |= dict.fromkeys(shard, file)
    index = json.dumps({"metadata": {}, "weight_map": files})
    (folder / "model.safetensors.index.json").write_text(index, encoding="utf-8")


def write_checkpoints(root: Path, tokenizer: Path) -> None:
    save(root / "txt2img/text_encoder", write_text_encoder)
    save(root / "txt2img/vae", lambda folder: reference.vae(torch.float32).save_pretrained(folder))
    for task in reference.PIPELINES:

        def write(folder: Path, task: str = task) -> None:
            reference.transformer(task, torch.bfloat16, num_attention_heads=16).save_pretrained(folder)

        save(root / task / "transformer", write)
    (root / "txt2img/tokenizer").mkdir(exist_ok=True)
    for name in TOKENIZER_FILES:
        shutil.copyfile(tokenizer / name, root / "txt2img/tokenizer" / name)
    reference.finish_layout(root)


def in_float32(model: Any, blocks: torch.nn.ModuleList) -> Any:
    """Widen each block only while it runs: T5-11B's encoder would take 19 GB in float32."""

    def widen(block: torch.nn.Module, _: Any) -> None:
        block.float()

    def drop(block: torch.nn.Module, *_: Any) -> None:
        block.to("meta")  # it runs only once

    waiting = set(blocks.parameters())
    for weight in set(model.parameters()) - waiting:
        weight.data = weight.data.float()
    for block in blocks:
        block.register_forward_pre_hook(widen)
        block.register_forward_hook(drop)
    return model


@torch.no_grad()
def passes(root: Path) -> dict[str, torch.Tensor]:
    encoder = T5EncoderModel.from_pretrained(root / "txt2img/text_encoder", dtype=torch.bfloat16)
    values = reference.text_pass(in_float32(encoder, encoder.encoder.block), 105)
    del encoder
    for task, size in (("txt2img", (1, 32, 48)), ("video2world", (3, 16, 24))):
        model = CosmosTransformer3DModel.from_pretrained(root / task / "transformer", torch_dtype=torch.bfloat16)
        values |= reference.transformer_pass(in_float32(model, model.transformer_blocks), task, size)
    return values | reference.vae_pass(AutoencoderKLWan.from_pretrained(root / "txt2img/vae"), (9, 64, 96))


@torch.no_grad()
def write_predict25(root: Path) -> None:
    if (root / "passes.safetensors").exists():
        return
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]}
    text = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 2, "rope_parameters": rope}
    fixtures_predict25.write_model(
        root,
        text | {"num_attention_heads": 28, "num_key_value_heads": 4, "rms_norm_eps": 1e-6},
        {"depth": 3, "hidden_size": 1280, "fullatt_block_indexes": [1]},
        {"num_attention_heads": 16, "num_layers": 1, "text_embed_dim": 1024},
    )
    reference.link(root / "vae", fixtures_predict25.ROOT / "vae")
    save_file(fixtures_predict25.passes(fixtures_predict25.pipeline(root), (5, 10)), root / "passes.safetensors")


@torch.no_grad()
def write_anima(root: Path, vae: Path, t5_tokenizer: Path, layers: tuple[int, int, int] = (28, 6, 28)) -> None:
    """layers are those of Qwen3, the adapter and the transformer."""
    text = {"vocab_size": 151936, "hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": layers[0]}
    fixtures_anima.write_model(
        root,
        text | {"num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128},
        {"num_layers": layers[1]},
        {"num_attention_heads": 16, "num_layers": layers[2]},
    )
    for name, target in (("vae", vae), ("t5_tokenizer", t5_tokenizer), ("tokenizer", fixtures_anima.QWEN_TOKENIZER)):
        reference.link(root / name, target.resolve())


@torch.no_grad()
def write_passes(root: Path) -> None:
    if not (root / "passes.safetensors").exists():
        save_file(passes(root), root / "passes.safetensors")
    write_predict25(root / "predict25")
    if not (root / "anima/passes.safetensors").exists():
        save_file(fixtures_anima.passes(root / "anima", 37, 45), root / "anima/passes.safetensors")


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["passes"]):
        sys.exit(__doc__)
    root = Path(sys.argv[1])
    # Every size of T5 has the same vocabulary.
    write_checkpoints(root, Path(snapshot_download("google-t5/t5-small", allow_patterns=TOKENIZER_FILES)))
    save(root / "anima", lambda folder: write_anima(folder, root / "txt2img/vae", root / "txt2img/tokenizer"))
    if sys.argv[2:]:
        write_passes(root)


if __name__ == "__main__":
    main()
