"""Fill a folder with the trained google-t5/t5-small and what transformers makes of it.

    python tools/t5_small.py DIR && COSMOS_T5_SMALL=DIR go test ./internal/t5/...

It has the vocabulary and architecture of T5-11B. Beside the model's own files, DIR gets
tokens.jsonl, awkward strings and their ids, and encoded.safetensors, which holds for each
prompt i the float32 tensors ids.i [n] and states.i [n, 512]: the encoder's output for the
prompt's n tokens, computed padded to 512 and masked.
"""

import argparse
import shutil
from pathlib import Path

import torch
from awkward_text import awkward_strings, write_cases
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file
from transformers import T5EncoderModel, T5TokenizerFast

FILES = ["config.json", "model.safetensors", "tokenizer.json", "spiece.model", "tokenizer_config.json"]
SCENE = (
    "A yellow robot arm on a steel bench picks up a ceramic cup, turns it over under a tap and sets it on a rack. "
    "Behind it, rain runs down a tall window, and the headlights of passing cars sweep across the wet street. "
    "The camera moves slowly to the left, keeping the gripper in sharp focus, while steam rises from a kettle "
    "and a technician in a blue coat writes 3 numbers on a whiteboard. "
)
PROMPTS = ["", "A robot pours tea.", SCENE, SCENE * 7]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dir", type=Path)
    folder = parser.parse_args().dir
    folder.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        shutil.copyfile(hf_hub_download("google-t5/t5-small", name), folder / name)

    tokenizer = T5TokenizerFast.from_pretrained(folder)
    write_cases(folder / "tokens.jsonl", tokenizer, awkward_strings(8000, seed=0))

    encoder = T5EncoderModel.from_pretrained(folder).float().eval()
    tensors = {}
    for i, prompt in enumerate(PROMPTS):
        batch = tokenizer(prompt, padding="max_length", max_length=512, truncation=True, return_tensors="pt")
        with torch.no_grad():
            states = encoder(input_ids=batch.input_ids, attention_mask=batch.attention_mask).last_hidden_state
        real = batch.attention_mask.bool()
        tensors[f"ids.{i}"], tensors[f"states.{i}"] = batch.input_ids[real].float(), states[real]
    save_file(tensors, folder / "encoded.safetensors")


if __name__ == "__main__":
    main()
