"""What the scripts here share for the reasoner: random checkpoints, and what transformers writes with one."""

import json
from pathlib import Path
from typing import Any

import reference
import torch
from cosmos3 import write_json
from tokenizers.decoders import ByteLevel
from transformers import AutoModelForImageTextToText, AutoTokenizer

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}"
    "{% if part.type == 'text' %}{{ part.text }}{% else %}<|vision_start|><|{{ part.type }}_pad|><|vision_end|>"
    "{% endif %}{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
THINKING = "{{ '<think>' if enable_thinking is not defined or enable_thinking else '<think></think>' }}"
VISION_TOKENS = {
    "vision_start_token_id": "<|vision_start|>",
    "vision_end_token_id": "<|vision_end|>",
    "image_token_id": "<|image_pad|>",
    "video_token_id": "<|video_pad|>",
}


def write_tokenizer(root: Path, template: str) -> dict[str, int]:
    """Write the tokenizer tests' small vocabulary with the tokens for pictures, and return the config's ids."""
    tokenizer = AutoTokenizer.from_pretrained(
        Path(__file__).parent.parent / "internal/model/tokenizer/testdata/bpe/tekken"
    )
    tokenizer.add_special_tokens({"additional_special_tokens": list(VISION_TOKENS.values())})
    tokenizer.chat_template, tokenizer.backend_tokenizer.decoder = template, ByteLevel()
    tokenizer.init_kwargs["return_mm_token_type_ids"] = True
    tokenizer.save_pretrained(root)
    path = root / "tokenizer.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()), separators=(",", ":")), encoding="utf-8")
    return {key: tokenizer.convert_tokens_to_ids(token) for key, token in VISION_TOKENS.items()}


def write_processors(root: Path, edge: bool, picture: dict[str, Any], video: dict[str, Any]) -> None:
    names = ("Cosmos3Edge",) * 3 if edge else ("Qwen3VL", "Qwen2VL", "Qwen3VL")
    common = {"processor_class": f"{names[0]}Processor", "temporal_patch_size": 1 if edge else 2}
    write_json(
        root / "preprocessor_config.json", common | {"image_processor_type": f"{names[1]}ImageProcessor"} | picture
    )
    write_json(
        root / "video_preprocessor_config.json",
        common | {"video_processor_type": f"{names[2]}VideoProcessor", "return_metadata": True} | video,
    )


def random_model(config: Any) -> Any:
    with torch.device("meta"):
        model = AutoModelForImageTextToText.from_config(config)
    model = reference.randomize(model, torch.bfloat16, 9)
    model.get_input_embeddings().weight.data *= config.text_config.hidden_size**0.5
    return model


def inputs(processor: Any, content: list[dict[str, Any]], system: str = "", think: bool = False, **media: Any) -> Any:
    messages = [{"role": "system", "content": [{"type": "text", "text": system}]}] if system else []
    messages.append({"role": "user", "content": content})
    switch = {"enable_thinking": think} if "enable_thinking" in processor.chat_template else {}
    text = processor.apply_chat_template(messages, add_generation_prompt=True, **switch)
    return processor(text=[text], add_special_tokens=False, return_tensors="pt", **media)


@torch.no_grad()
def answer(model: Any, processor: Any, given: Any, most: int) -> dict[str, Any]:
    """The greedy answer, as `cosmos ask --json` prints it."""
    out = model.generate(
        **given, do_sample=False, max_new_tokens=most, output_logits=True, return_dict_in_generate=True
    )
    length = given["input_ids"].shape[1]
    tokens = out.sequences[0, length:].tolist()
    return {
        "text": processor.tokenizer.decode(tokens, skip_special_tokens=True),
        "prompt_tokens": length,
        "tokens": tokens,
        "logprobs": [round(x[0].log_softmax(0)[t].item(), 6) for x, t in zip(out.logits, tokens, strict=True)],
    }
