"""Fill a folder with the trained HuggingFaceTB/SmolVLM-256M-Instruct, photographs, and what transformers says of them.

    python tools/smolvlm.py DIR [all] && COSMOS_SMOLVLM=DIR go test ./internal/model/reasoner

The photographs come with scikit-image: NASA's of Eileen Collins (public domain), Stefan van der Walt's cat and
Rachel Michetti's coffee (both CC0). Each is shown whole. With "all", the last is also cut into tiles as the
model's own config asks, which takes a minute.
"""

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import reasoner
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

FILES = [
    "config",
    "generation_config",
    "preprocessor_config",
    "processor_config",
    "chat_template",
    "tokenizer",
    "tokenizer_config",
]
QUESTIONS = {
    "astronaut.png": "Describe this photograph in one sentence.",
    "chelsea.png": "What animal is this, and what colour are its eyes?",
    "coffee.png": "What is on the table?",
}


def write_photographs(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as wheels:
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", wheels, "scikit-image==0.25.2"],
            check=True,
        )
        with zipfile.ZipFile(next(Path(wheels).glob("*.whl"))) as wheel:
            for name in QUESTIONS:  # without their colour profiles, which cosmos would apply and Pillow would not
                Image.open(wheel.open(f"skimage/data/{name}")).convert("RGB").save(folder / name, icc_profile=None)


def write_model(root: Path, pictures: dict[str, object]) -> None:
    root.mkdir(parents=True, exist_ok=True)
    for name in [f"{name}.json" for name in FILES] + ["model.safetensors"]:
        (root / name).unlink(missing_ok=True)
        (root / name).symlink_to(hf_hub_download("HuggingFaceTB/SmolVLM-256M-Instruct", name))
    config = root / "preprocessor_config.json"
    changed = json.loads(config.read_bytes()) | pictures
    config.unlink()
    config.write_text(json.dumps(changed), encoding="utf-8")


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["all"]):
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    write_photographs(folder)
    cases: list[dict[str, object]] = []
    for name in ["whole", "tiles"] if sys.argv[2:] else ["whole"]:
        write_model(folder / name, {"size": {"longest_edge": 512}} if name == "whole" else {})
        model = AutoModelForImageTextToText.from_pretrained(folder / name, dtype=torch.float32)
        processor = AutoProcessor.from_pretrained(folder / name)
        for picture, prompt in list(QUESTIONS.items())[-1 if name == "tiles" else 0 :]:
            content = [{"type": "image"}, {"type": "text", "text": prompt}]
            given = reasoner.inputs(processor, content, images=[Image.open(folder / picture)])
            case = {"model": name, "name": picture, "prompt": prompt, "image": [picture], "max-tokens": 40}
            cases.append(case | reasoner.answer(model, processor, given, 40))
            print(name, picture, repr(cases[-1]["text"]))
    (folder / "cases.json").write_text(json.dumps(cases), encoding="utf-8")


if __name__ == "__main__":
    main()
