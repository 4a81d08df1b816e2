"""bench_reasoner.py COSMOS DIR: time Edge's reasoner beside transformers, on 5 GB of random weights kept in DIR.

The question has one picture of 640x480. Both sides find the weights in the page cache, and neither is timed while it
opens them. The first token counts the vision tower and the prompt. transformers writes its later tokens in whichever
precision is the faster. The variable BANDWIDTH is the bytes a second that this machine can read.
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bench
import reasoner
import torch
from cosmos3 import write_json
from PIL import Image
from safetensors.torch import save_file
from transformers import AutoModelForImageTextToText, AutoProcessor, Cosmos3EdgeConfig

PROMPT, TOKENS = "What will the robot do next?", 24


@dataclass
class Run:
    first: float  # seconds
    later: float  # seconds a token
    tokens: list[int]


def write_checkpoint(root: Path) -> None:
    if (root / "picture.png").exists():
        return
    config = Cosmos3EdgeConfig(**reasoner.write_tokenizer(root, reasoner.TEMPLATE))
    reasoner.write_processors(root, True, {}, {})
    config.save_pretrained(root)
    write_json(root / "generation_config.json", {"eos_token_id": 11})
    save_file(reasoner.random_model(config).state_dict(), root / "model.safetensors")
    Image.open(bench.PICTURE).convert("RGB").resize((640, 480)).save(root / "picture.png")


def run_cosmos(cosmos: str, root: Path, *flags: str) -> Run:
    command = [cosmos, "ask", PROMPT, "--model", str(root), "--image", str(root / "picture.png"), *flags]
    command += f"--device cpu --precision {bench.PRECISION} --temperature 0 --max-tokens {TOKENS} --json".split()
    reply = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    first, total = reply["seconds"]["first_token"], reply["seconds"]["total"]
    return Run(first, (total - first) / (len(reply["tokens"]) - 1), reply["tokens"])


class Clock:
    """A streamer that notes when the prompt and each token come."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: Any) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


@torch.no_grad()
def run_transformers(root: Path, dtype: torch.dtype, with_picture: bool) -> Run:
    model, processor = (
        AutoModelForImageTextToText.from_pretrained(root, dtype=dtype),
        AutoProcessor.from_pretrained(root),
    )
    model.generate(input_ids=torch.tensor([[1]]), max_new_tokens=2)
    clock, start = Clock(), time.perf_counter()
    content = [{"type": "image"}] * with_picture + [{"type": "text", "text": PROMPT}]
    given = reasoner.inputs(processor, content, images=[Image.open(root / "picture.png")] if with_picture else None)
    tokens = model.generate(**given, do_sample=False, max_new_tokens=TOKENS, streamer=clock)[
        0, given["input_ids"].shape[1] :
    ]
    return Run(clock.times[1] - start, (clock.times[-1] - clock.times[1]) / (len(tokens) - 1), tokens.tolist())


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    cosmos, root = sys.argv[1], Path(sys.argv[2])
    bench.apart(write_checkpoint, root)
    theirs = bench.apart(run_transformers, root, bench.DTYPE, True)
    later = theirs.later
    if bench.PRECISION == "fp32":  # where a picture in bf16 would take minutes
        later = min(later, bench.apart(run_transformers, root, torch.bfloat16, False).later)
    ours = run_cosmos(cosmos, root)
    run_cosmos(cosmos, root, "--quantize", "int8")  # which fills the cache of rounded weights
    int8 = run_cosmos(cosmos, root, "--quantize", "int8")

    text = Cosmos3EdgeConfig().text_config
    layer = 2 * text.intermediate_size + 2 * text.head_dim * (text.num_attention_heads + text.num_key_value_heads)
    weights, bandwidth = (
        text.hidden_size * (text.num_hidden_layers * layer + text.vocab_size),
        float(os.environ["BANDWIDTH"]),
    )
    print(
        f"transformers: first token {theirs.first:.1f} s, later ones {1000 * later:.0f} ms",
        f"({1000 * theirs.later:.0f} ms in {bench.PRECISION})",
    )
    for name, run, size in (bench.PRECISION, ours, 2), ("int8", int8, 1):
        same = next(
            (i for i, pair in enumerate(zip(run.tokens, theirs.tokens, strict=False)) if len(set(pair)) > 1),
            len(run.tokens),
        )
        print(
            f"cosmos in {name}: first token {run.first:.1f} s, {theirs.first / run.first:.2f}x;",
            f"later ones {1000 * run.later:.0f} ms, {later / run.later:.2f}x,",
            f"{size * weights / run.later / bandwidth:.0%} of {bandwidth / 1e9:.1f} GB/s;",
            f"the first {same} of {TOKENS} tokens agree",
        )
    print("The goals are 1.3x, 2x and 80%.")


if __name__ == "__main__":
    main()
