"""Write the tiny reasoners in testdata/reasoner, and what transformers writes with them.

edge and nano are whole Cosmos 3 models in the published layout. qwen is in Qwen3-VL's, with its head tied.
"""

import json
import re
import shutil
from pathlib import Path
from typing import Any

import cosmos3
import numpy as np
import reasoner
import reference
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"
ROOT = TESTDATA / "reasoner"
SECTIONS, TOKENS = [4, 2, 2], 12
TEXT = {"hidden_size": 32, "intermediate_size": 24, "num_hidden_layers": 3, "vocab_size": 640}
TEXT |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
TOWER = {"hidden_size": 16, "intermediate_size": 20, "patch_size": 4}
QWEN_TOWER = TOWER | {"depth": 3, "num_heads": 2, "num_position_embeddings": 25, "out_hidden_size": 32}
PIXELS = {"patch_size": 4, "merge_size": 2, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.25, 0.35]}

# Paths are relative to testdata. The frames' sides are whole cells, and the stills are resized.
CASES: dict[str, dict[str, Any]] = {
    "text": {"prompt": "Why do boxes fall?"},
    "long": {"prompt": "A robot lifts a box, and then another. " * 2, "max-tokens": 80},
    "pictures": {"prompt": "What moved?", "system": "Be brief.", "image": ["frames/f4.png", "frames/f9.png"]},
    "video": {"prompt": "What next?", "video": "frames"},
    "resized": {"prompt": "What is it?", "image": ["prep/still0.png"], "max-tokens": 1},
}


def write_model(root: Path, kind: str) -> None:
    edge = kind == "cosmos3_edge"
    ids = reasoner.write_tokenizer(root, reasoner.TEMPLATE + reasoner.THINKING * edge)
    sampling = {"fps": 20, "size": {"shortest_edge": 64, "longest_edge": 65536}}
    reasoner.write_processors(
        root, edge, PIXELS | {"size": {"shortest_edge": 1024, "longest_edge": 4096}}, PIXELS | sampling
    )
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": SECTIONS}
    config = ids | {"text_config": TEXT | {"rope_parameters": rope}, "tie_word_embeddings": kind == "qwen3_vl"}
    if edge:
        config["vision_config"] = TOWER | {"num_hidden_layers": 2, "num_attention_heads": 2, "num_patches": 100}
        config["projector_hidden_size"] = 28
    else:
        config["vision_config"] = QWEN_TOWER | {"deepstack_visual_indexes": [0, 2]}
    model = reasoner.random_model(AutoConfig.for_model(kind, **config))
    model.config.save_pretrained(root)
    end = AutoProcessor.from_pretrained(root).tokenizer.convert_tokens_to_ids("<|im_end|>")
    cosmos3.write_json(root / "generation_config.json", {"eos_token_id": end if edge else [0, end]})
    if kind == "qwen3_vl":
        model.get_input_embeddings().weight.data /= 4  # or each token would predict itself
        save_file({k: v for k, v in model.state_dict().items() if k != "lm_head.weight"}, root / "model.safetensors")
    else:
        write_cosmos3(root, model, edge)


def write_cosmos3(root: Path, model: Any, edge: bool) -> None:
    """Write a generator whose text tower is the reasoner's, and the vision tower beside it."""
    shape = TEXT | {"latent_channel": 5, "patch_latent_dim": 20, "rope_axes_dim": SECTIONS}
    cosmos3.write_transformer(root, **shape, **cosmos3.EDGE if edge else {})
    cosmos3.write_index(root, {})
    for part in "vae", "text_tokenizer":
        reference.link(root / part, Path("../../cosmos3/edge") / part)
    tower = {k: v for k, v in model.state_dict().items() if re.match(r"model\.(visual|projector)\.", k)}
    tower = tower if edge else {k.removeprefix("model.visual."): v for k, v in tower.items()}
    (root / "vision_encoder").mkdir()
    save_file(tower, root / "vision_encoder/model.safetensors")


def load(root: Path) -> tuple[Any, Any]:
    """transformers finds Cosmos 3's tensors by an index at the top, which cosmos does not read."""
    index = root / "model.safetensors.index.json"
    if (root / "transformer").exists():
        files = [*root.glob("transformer/*.safetensors"), root / "vision_encoder/model.safetensors"]
        names = {name: str(file.relative_to(root)) for file in files for name in load_file(file)}
        cosmos3.write_json(index, {"metadata": {}, "weight_map": names})
    model, info = AutoModelForImageTextToText.from_pretrained(root, dtype=torch.float32, output_loading_info=True)
    index.unlink(missing_ok=True)
    assert not info["missing_keys"], info
    return model, AutoProcessor.from_pretrained(root)


def ask(model: Any, processor: Any, case: dict[str, Any]) -> dict[str, Any]:
    pictures = [Image.open(TESTDATA / path).convert("RGB") for path in case.get("image", [])]
    content: list[dict[str, Any]] = [{"type": "image"}] * len(pictures)
    media: dict[str, Any] = {"images": pictures or None}
    if "video" in case:
        paths = sorted((TESTDATA / case["video"]).glob("*.png"), key=lambda path: int(path.stem[1:]))
        media["videos"] = [np.stack([Image.open(path).convert("RGB") for path in paths])]
        media["video_metadata"] = [{"total_num_frames": len(paths), "fps": 24}]
        content.append({"type": "video"})
    content.append({"type": "text", "text": case["prompt"]})
    given = reasoner.inputs(processor, content, case.get("system", ""), case.get("think", False), **media)
    return reasoner.answer(model, processor, given, case.get("max-tokens", TOKENS))


def make_it_stop(root: Path) -> None:
    """Swap two rows of the head, so that a late token of one answer ends it, and the long answer goes on."""
    model, processor = load(root)
    answers = {name: ask(model, processor, case)["tokens"] for name, case in CASES.items()}
    token = next(t for name in ("video", "pictures") for t in answers[name][4:] if t not in answers["long"])
    file, end = next(root.glob("transformer/*.safetensors")), processor.tokenizer.convert_tokens_to_ids("<|im_end|>")
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    tensors["lm_head.weight"][[token, end]] = tensors["lm_head.weight"][[end, token]]
    save_file(tensors, file, {"format": "pt"})


def main() -> None:
    shutil.rmtree(ROOT, ignore_errors=True)
    results = []
    for name, kind in {"edge": "cosmos3_edge", "nano": "cosmos3_omni", "qwen": "qwen3_vl"}.items():
        write_model(ROOT / name, kind)
        if name != "qwen":
            make_it_stop(ROOT / name)
        model, processor = load(ROOT / name)
        cases = CASES | ({"think": CASES["text"] | {"think": True}} if name == "edge" else {})
        results += [{"model": name, "name": key} | case | ask(model, processor, case) for key, case in cases.items()]
    (ROOT / "cases.json").write_text("[\n" + ",\n".join(map(json.dumps, results)) + "\n]\n", encoding="utf-8")


if __name__ == "__main__":
    main()
