"""Save a diffusers transformer folder as a PyTorch checkpoint under NVIDIA's names.

python tools/to_native.py SRC_TRANSFORMER_FOLDER OUT.pt
"""

import argparse
import re
from pathlib import Path

import torch
from safetensors.torch import load_file

# Applied in order. The inverse of convert_cosmos_transformer_checkpoint_to_diffusers in diffusers.
RULES = [
    (r"^transformer_blocks\.", "blocks."),
    (r"^patch_embed\.proj\.", "x_embedder.proj.1."),
    (r"^time_embed\.t_embedder\.", "t_embedder.1."),
    (r"^time_embed\.norm\.", "t_embedding_norm."),
    (r"^norm_out\.linear_", "final_layer.adaln_modulation."),
    (r"^proj_out\.", "final_layer.linear."),
    (r"\.norm1\.linear_", ".adaln_modulation_self_attn."),
    (r"\.norm2\.linear_", ".adaln_modulation_cross_attn."),
    (r"\.norm3\.linear_", ".adaln_modulation_mlp."),
    (r"\.attn1\.", ".self_attn."),
    (r"\.attn2\.", ".cross_attn."),
    (r"\.to_([qkv])\.", r".\1_proj."),
    (r"\.norm_([qk])\.", r".\1_norm."),
    (r"\.to_out\.0\.", ".output_proj."),
    (r"\.ff\.net\.0\.proj\.", ".mlp.layer1."),
    (r"\.ff\.net\.2\.", ".mlp.layer2."),
]


def native_name(name: str) -> str:
    for pattern, replacement in RULES:
        name = re.sub(pattern, replacement, name)
    return name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    shards = sorted(args.folder.glob("*.safetensors"))
    if not shards:
        parser.error(f"{args.folder} has no .safetensors file; give a model's transformer folder")
    state = {f"net.{native_name(name)}": value for shard in shards for name, value in load_file(shard).items()}
    torch.save(state, args.out)


if __name__ == "__main__":
    main()
