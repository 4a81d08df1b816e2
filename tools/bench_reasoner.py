"""bench_reasoner.py COSMOS DIR PROBE...: time Edge's reasoner beside transformers, on random weights kept in DIR.

The question has one picture of 640x480, and the first token counts the vision tower and the prompt. Neither side is
timed while it opens its weights. transformers writes its later tokens in whichever precision is the faster. PROBE is a
Go benchmark of the memory's bandwidth. All take turns, and each figure is the best of three.
"""

import json
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bench
import reasoner
import torch
from cosmos3 import write_json
from PIL import Image
from safetensors.torch import save_file
from transformers import AutoModelForImageTextToText, AutoProcessor, Cosmos3EdgeConfig

PROMPT, TOKENS, ROUNDS = "What will the robot do next?", 16, 3


@dataclass
class Run:
    first: float  # seconds
    later: float  # seconds a token
    tokens: list[int] = field(repr=False)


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


def load(root: Path, dtype: torch.dtype) -> Any:
    model = AutoModelForImageTextToText.from_pretrained(root, dtype=dtype)
    model.generate(input_ids=torch.tensor([[1]]), max_new_tokens=2)
    return model


def run_transformers(model: Any, processor: Any, pictures: list[Path]) -> Run:
    clock, start = Clock(), time.perf_counter()
    content = [{"type": "image"}] * len(pictures) + [{"type": "text", "text": PROMPT}]
    given = reasoner.inputs(processor, content, images=[Image.open(path) for path in pictures] or None)
    tokens = model.generate(**given, do_sample=False, max_new_tokens=TOKENS, streamer=clock)
    later = (clock.times[-1] - clock.times[1]) / (len(clock.times) - 2)
    return Run(clock.times[1] - start, later, tokens[0, given["input_ids"].shape[1] :].tolist())


def bandwidth(probe: list[str]) -> float:
    words = subprocess.run(probe, capture_output=True, check=True, text=True).stdout.split()
    return float(words[words.index("B/s") - 1])


def best(runs: list[Run]) -> Run:
    return Run(min(run.first for run in runs), min(run.later for run in runs), runs[0].tokens)


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    cosmos, root, probe = sys.argv[1], Path(sys.argv[2]), sys.argv[3:]
    bench.apart(write_checkpoint, root)
    processor, model, narrow = AutoProcessor.from_pretrained(root), load(root, bench.DTYPE), load(root, torch.bfloat16)
    peer, text_only, ours, rates = [], [], [], []
    for _ in range(ROUNDS):
        peer.append(run_transformers(model, processor, [root / "picture.png"]))
        text_only.append(run_transformers(narrow, processor, []))  # a picture in bf16 may take minutes
        ours.append(run_cosmos(cosmos, root))
        rates.append(bandwidth(probe))
        print(f"transformers: {peer[-1]}, {text_only[-1]}; cosmos: {ours[-1]}; {rates[-1] / 1e9:.1f} GB/s", flush=True)
    del model, narrow
    int8 = best([run_cosmos(cosmos, root, "--quantize", "int8") for _ in range(2)])  # the first fills the cache

    text = Cosmos3EdgeConfig().text_config
    layer = 2 * text.intermediate_size + 2 * text.head_dim * (text.num_attention_heads + text.num_key_value_heads)
    weights = text.hidden_size * (text.num_hidden_layers * layer + text.vocab_size)
    first, later = best(peer).first, best(peer + text_only).later
    print(f"transformers: first token {first:.1f} s, later ones {1000 * later:.0f} ms")
    for name, run, size in (bench.PRECISION, best(ours), 2), ("int8", int8, 1):
        print(
            f"cosmos in {name}: first token {run.first:.1f} s, {first / run.first:.2f}x;",
            f"later ones {1000 * run.later:.0f} ms, {later / run.later:.2f}x,",
            f"{size * weights / run.later / max(rates):.0%} of {max(rates) / 1e9:.1f} GB/s;",
            "the same tokens" if run.tokens == peer[0].tokens else "other tokens",
        )
    print("The goals are 1.3x, 2x and 80%.")


if __name__ == "__main__":
    main()
