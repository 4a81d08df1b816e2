"""fullsize_cosmos3.py DIR [LAYERS]: write Cosmos3-Edge at its real shapes, with random weights (8 GB).

DIR/txt2img is in the published layout, and serves every task. DIR/passes.safetensors holds one float32 pass of the
transformer and of the VAE by diffusers, which the Go tests compare with when COSMOS_FULL_SIZE_COSMOS3 names DIR.
LAYERS is 28 unless a smaller number is given, which also makes the vocabulary small.
"""

import sys
from pathlib import Path

import cosmos3
import reference
import torch
from safetensors.torch import save_file

LAYERS = 28


def write_checkpoint(root: Path, layers: int = LAYERS) -> None:
    if (root / "model_index.json").exists():
        return
    shape = {"hidden_size": 2048, "intermediate_size": 9216, "num_attention_heads": 16, "num_hidden_layers": layers}
    cosmos3.write_transformer(root, vocab_size=131072 if layers == LAYERS else 640, **shape, **cosmos3.EDGE)
    latents = {"z_dim": 48, "latents_mean": [0.0] * 48, "latents_std": [1.0] * 48}
    vae = reference.vae(torch.bfloat16, base_dim=160, decoder_base_dim=256, **latents, **cosmos3.WAN22)
    vae.save_pretrained(root / "vae")
    cosmos3.write_tokenizer(root)
    cosmos3.write_index(root, {"default_use_system_prompt": False, "use_native_flow_schedule": True}, flow_shift=3.0)


@torch.no_grad()
def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    root = Path(sys.argv[1])
    write_checkpoint(root / "txt2img", *map(int, sys.argv[2:]))
    if not (root / "passes.safetensors").exists():
        pipe = cosmos3.pipeline(root / "txt2img", torch.float32)
        values = cosmos3.transformer_pass(pipe, "clip", (3, 12, 20), clean=1)
        save_file(values | reference.vae_pass(pipe.vae, (5, 32, 48)), root / "passes.safetensors")


if __name__ == "__main__":
    main()
