"""Seeded strings that a tokenizer is likely to get wrong, and the file that records their ids."""

import json
import random
from pathlib import Path
from typing import Any

WORDS = """A robot arm lifts the red cup. Rain falls on parked cars, and fog hides the road at 3:45 (2025-06-11)!
UPPER MiXeD don't e-mail 1,000,000 3.14159 aaaaaaa ........ supercalifragilisticexpialidocious naïve café Straße
Привет 東京 タワー ｶﾞｷﾞ 한국어 مرحبا नमस्ते क्षि สวัสดี ﬁne ＡＢＣ
½ ™ … “quoted” ㍿ ﷺ 🚗 👩‍👩‍👧 👍🏽 🇩🇪🇫 ❤️ {x} a\\b ~""".split()  # noqa: SIM905
TOKENS = """</s> <pad> <unk> <extra_id_0> <extra_id_1> <extra_id_7> <extra_id_10> <extra_id_99> <extra_id_100>
<extra_id_ </s <<pad>> </S> ＜/s＞ ＜unk＞ ＜extra_id_0＞ ▁ ▁▁ _""".split()  # noqa: SIM905
SPACES = [*" " * 12, "  ", "   ", "\r\n", *"\t\n\r\v\f\0\x01\x1c\x7f\x85\xa0\xad\u1680\u2003\u2028\u3000"]
MARKS = [*"\u0301\u0308\u0323\u0327\u0344\u3099\uff9e\u200b\u200c\u200d\ufe0f\ufeff\ufffd\u0600\u0e33\u1161\u11a8"]
BLOCKS = [(0, 0x17F), (0, 0x7FF), (0x800, 0x33FF), (0xF900, 0xFFFF), (0x1D400, 0x1D7FF), (0x1F100, 0x1F6FF)]


def awkward_strings(count: int, seed: int, more: tuple[str, ...] = ()) -> list[str]:
    """Return count strings of words, special tokens, odd spaces, marks, any characters, and more."""
    rng = random.Random(seed)

    def part() -> str:
        kind = rng.choices([WORDS, SPACES, [*TOKENS, *more * 4], MARKS, []], weights=[6, 6, 2, 2, 2])[0]
        return rng.choice(kind) if kind else chr(rng.randint(*rng.choice(BLOCKS)))

    return ["".join(part() for _ in range(i % 16)) for i in range(count)]


def write_cases(path: Path, tokenizer: Any, texts: list[str]) -> None:
    """Write each text and the ids that the tokenizer gives it, one JSON object a line."""
    cases = ({"text": text, "ids": tokenizer(text).input_ids} for text in texts)
    path.write_text("".join(json.dumps(case, separators=(",", ":")) + "\n" for case in cases))
