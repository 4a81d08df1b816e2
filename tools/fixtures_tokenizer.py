"""Train the tiny T5 tokenizer of testdata/tokenizer, and record the ids that transformers gives with it.

Run from the repository's root: python tools/fixtures_tokenizer.py
"""

import json
import shutil
import tempfile
import unicodedata
from pathlib import Path
from typing import Any

import sentencepiece
from awkward_text import awkward_strings, write_cases
from transformers import T5TokenizerFast

TOKENIZER = Path("testdata/tokenizer")
CASES = Path("internal/model/tokenizer/testdata")
MOST_PIECES, EXTRA_IDS = 200, 8

CORPUS = """\
A robot arm lifts a red cup and sets it down on the table.
The robot turns, opens the door and walks slowly into the kitchen.
Two robots sort boxes in a bright warehouse while a camera watches.
A small robot welds the frame of a car, and sparks fall on the floor.
The robot's hand closes around a yellow ball; it doesn't drop it.
A blue car drives along a wet road at night with its lights on.
Cars and trucks wait at the crossing until the light turns green.
The camera follows a white car through the quiet streets of the city.
An old bus stops at the corner, and six people step out into the rain.
Is the driver parking the car next to the bridge? Yes, very slowly!
Heavy rain falls on the road and the wind bends the trees.
Snow covers the parked cars, and fog hides the hills in the morning.
The sun rises over the sea as dark clouds move quickly to the east.
Lightning flashes during a summer storm: the weather is changing.
It is 25 degrees at 10:30, with winds of 47 to 68 km and 9 hours of sun.
A sharp, high-quality video of a robot driving a car in freezing weather.
Blurry image, low quality, jerky motion, washed-out colours (a bad video).
Water runs down the window of the café while the robot is cleaning it.
"""

# Tokens that the "added" case appends, one for each way of matching.
ADDED = {
    "<robot>": {},
    "<robot>s": {},
    "car": {"single_word": True},
    "<left>": {"lstrip": True},
    "<right>": {"rstrip": True},
    "ﬁne day": {"normalized": True},
}


def normalisation_rules() -> str:
    """Return a small part of T5's rules, with each kind in it: longer, shorter, dropped, and composed."""
    rules = {c: " " for c in "\t\n\r\xa0\u200b\u200d\u3000\ufeff\ufffd▁"} | {c: "" for c in "\x01\v\x7f"}
    for text in [*"ﬁ½™…＜＞ＡＢＣｶ\uff9e", "e\u0301", "a\u0308", "ｶ\uff9e", "Ａ\u0301"]:
        rules[text] = unicodedata.normalize("NFKC", text)

    def codes(text: str) -> str:
        return " ".join(f"{ord(c):X}" for c in text)

    return "".join(f"{codes(old)}\t{codes(new)}\n" for old, new in rules.items())


def train(folder: Path) -> None:
    """Write spiece.model, with T5's special ids, and a config for it."""
    rules = folder / "rules.tsv"  # the model records this path, so it is a relative one
    rules.write_text(normalisation_rules())
    with (folder / "spiece.model").open("wb") as model:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(CORPUS.splitlines()),
            model_writer=model,
            vocab_size=MOST_PIECES,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_tsv=str(rules),
            pad_id=0,
            eos_id=1,
            unk_id=2,
            bos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
    rules.unlink()
    config = {"tokenizer_class": "T5Tokenizer", "extra_ids": EXTRA_IDS, "model_max_length": 512}
    (folder / "tokenizer_config.json").write_text(json.dumps(config, indent=2) + "\n")


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n")


def variant(name: str, tokenizer: dict[str, Any] | None, **config: Any) -> None:
    """Write another form of the tokenizer, as tokenizer.json or else spiece.model, and its ids."""
    folder = CASES / name
    folder.mkdir(parents=True)
    if tokenizer:
        write_json(folder / "tokenizer.json", tokenizer)
    else:
        shutil.copy(TOKENIZER / "spiece.model", folder)
    write_json(folder / "tokenizer_config.json", config)
    texts = awkward_strings(80, seed=len(name), more=(*ADDED, "fine day", "\xa0\u0301<left>", "<right>\xa0\u0301"))
    write_cases(folder / "tokens.jsonl", T5TokenizerFast.from_pretrained(folder), texts)


def write_variants(current: dict[str, Any]) -> None:
    def spaces(content: str) -> dict[str, Any]:
        return {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": content}

    def normalizer(*stages: dict[str, Any]) -> dict[str, Any]:
        return {"normalizer": {"type": "Sequence", "normalizers": [current["normalizer"], *stages]}}

    metaspace = {"type": "Metaspace", "replacement": "▁"}
    strip = {"type": "Strip", "strip_left": False, "strip_right": True}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": False}
    size = len(current["model"]["vocab"])
    added = {size + i: {"content": text, **flags, **own} for i, (text, own) in enumerate(ADDED.items())}
    listed = current["added_tokens"] + [{"id": i, **token} for i, token in added.items()]

    early = {
        "model": {key: current["model"][key] for key in ("unk_id", "vocab")},
        "pre_tokenizer": metaspace | {"add_prefix_space": True},
    }
    variant("early-4", current | normalizer(spaces(" ")) | early, extra_ids=EXTRA_IDS)
    late = {"pre_tokenizer": metaspace | {"prepend_scheme": "first", "split": True}}
    variant("late-4", current | normalizer(strip, spaces("▁")) | late, extra_ids=EXTRA_IDS, extra_special_tokens={})
    variant("no-charsmap", current | {"normalizer": None}, extra_ids=EXTRA_IDS)
    variant("added", current | {"added_tokens": listed}, extra_ids=EXTRA_IDS)
    variant("more-special", current, extra_ids=11, additional_special_tokens=["<robot>", "<left>"])
    variant("spiece-added", None, extra_ids=2, added_tokens_decoder=added)
    variant("spiece-defaults", None)


def main() -> None:
    for folder in TOKENIZER, CASES:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    train(TOKENIZER)
    with tempfile.TemporaryDirectory() as saved:
        T5TokenizerFast.from_pretrained(TOKENIZER).save_pretrained(saved)
        current = json.loads(Path(saved, "tokenizer.json").read_text())
    write_json(TOKENIZER / "tokenizer.json", current)
    write_cases(CASES / "tokens.jsonl", T5TokenizerFast.from_pretrained(TOKENIZER), awkward_strings(400, seed=0))
    write_variants(current)


if __name__ == "__main__":
    main()
