"""Train tiny byte-level BPE tokenizers, and record what transformers gives with them and with SmolLM2's.

Run from the repository's root: python tools/fixtures_bpe.py
"""

import json
import shutil
from pathlib import Path
from typing import Any

from awkward_text import awkward_strings
from fixtures_tokenizer import CORPUS
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

ROOT = Path("internal/model/tokenizer/testdata/bpe")
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
MORE = (*SPECIAL, "<|im_", "<left>", "It'S", "we'LL", "'ſ", "iPhone", "  12", "./\n/", "zebra", " zebra")
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEMPLATE = """\
{% set count = namespace(turns=0) %}
{% for message in messages %}
  {% set count.turns = count.turns + 1 %}
<|im_start|>{{ message.role }} {{ count.turns }}
  {% if message.content is string %}
{{ message.content | trim }}
  {%- else %}
    {% for part in message.content if part.type == "text" %}[{{ part.text }}]{% endfor %}
  {% endif %}
{{ eos_token }}
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}
{{ "<think>" if enable_thinking is defined and enable_thinking else "." }}
"""


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def train(pre_tokenizer: Any) -> Tokenizer:
    """Merges are learnt across words, so that a wrong split gives other ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=450, initial_alphabet=alphabet, max_token_length=6, show_progress=False)
    tokenizer.train_from_iterator([*CORPUS.splitlines(), *awkward_strings(100, 1, MORE)], trainer)
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.add_special_tokens(SPECIAL)
    return tokenizer


def split_by(pattern: str) -> Any:
    bytes_only = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), bytes_only])


def write_cases(path: Path, tokenizer: Any, count: int, parts: bool = True) -> None:
    cases = [{"text": text, "ids": tokenizer(text).input_ids} for text in awkward_strings(count, 2, MORE)]
    user = {"role": "user", "content": " A {{ robot }}\r\n<b>é\u3000"}
    chats: list[tuple[list[Any], dict[str, bool]]] = [
        ([user], {}),
        ([{"role": "system", "content": ""}, user], {"add_generation_prompt": True, "enable_thinking": True}),
    ]
    if parts:
        chats.append(([{"role": "user", "parts": ["A car", " stops"]}], {}))
    for messages, variables in chats:
        theirs = [{"content": [{"type": "text", "text": text} for text in m.get("parts", [])]} | m for m in messages]
        text = tokenizer.apply_chat_template(theirs, tokenize=False, **variables)
        ids = tokenizer.apply_chat_template(theirs, **variables)["input_ids"]
        cases.append({"messages": messages, "variables": variables, "text": text, "ids": ids})
    path.write_text("".join(compact(case) + "\n" for case in cases))


def write(name: str, files: dict[str, Any], **config: Any) -> None:
    folder = ROOT / name
    folder.mkdir(parents=True)
    config = {"tokenizer_class": "TokenizersBackend", "eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"} | config
    for file, content in (files | {"tokenizer_config.json": config}).items():
        (folder / file).write_text(content if isinstance(content, str) else compact(content))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.chat_template = tokenizer.chat_template or TEMPLATE  # only a processor reads chat_template.json
    write_cases(folder / "tokens.jsonl", tokenizer, 60)


def main() -> None:
    shutil.rmtree(ROOT, ignore_errors=True)
    qwen2 = train(split_by(PRETOKENIZE_REGEX))
    qwen2.normalizer = normalizers.NFC()
    qwen2.add_tokens([AddedToken("<left>", lstrip=True, normalized=False), AddedToken("cafe\u0301", normalized=True)])
    file = json.loads(qwen2.to_str())
    write("qwen2", {"tokenizer.json": file, "chat_template.jinja": TEMPLATE}, tokenizer_class="Qwen2Tokenizer")

    merges = "#version: 0.2\n" + "".join(" ".join(pair) + "\n" for pair in file["model"]["merges"])
    added = {token.pop("id"): token for token in file["added_tokens"]}
    files = {"vocab.json": file["model"]["vocab"], "merges.txt": merges}
    write("bare", files, tokenizer_class="Qwen2Tokenizer", added_tokens_decoder=added, chat_template=TEMPLATE)

    tekken = train(split_by(TEKKEN))
    tekken.post_processor = processors.TemplateProcessing(
        single="<|im_start|> $A <|im_end|>", special_tokens=[(token, tekken.token_to_id(token)) for token in SPECIAL]
    )
    file = json.loads(tekken.to_str())
    file["model"] |= {"ignore_merges": True, "merges": file["model"]["merges"][:100]}  # only whole words reach the rest
    write("tekken", {"tokenizer.json": file, "chat_template.json": {"chat_template": TEMPLATE}})

    digits = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    file = json.loads(train(pre_tokenizers.Sequence(digits)).to_str())
    file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    named = [{"name": "tool_use", "template": "no"}, {"name": "default", "template": TEMPLATE}]
    write("digits", {"tokenizer.json": file}, chat_template=named, extra_special_tokens=["<left>"])

    # AutoTokenizer would take GPT2Tokenizer, which in transformers 5 drops the Digits stage of the file.
    smollm = PreTrainedTokenizerFast.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    write_cases(ROOT / "smollm2.jsonl", smollm, 120, parts=False)


if __name__ == "__main__":
    main()
