"""Fill a folder with the trained HuggingFaceTB/SmolLM2-135M-Instruct and what transformers makes of it.

    python tools/smollm.py DIR && COSMOS_SMOLLM=DIR go test ./internal/model/llm ./internal/model/tokenizer

It has the architecture of the Qwen text encoders, less their biases and norms of heads. Beside the model's
own files, DIR gets hidden.safetensors, with the float32 states of three prompts after each layer.
"""

import argparse
import shutil
from pathlib import Path

import torch
from fixtures_llm import write_hidden_states
from huggingface_hub import hf_hub_download
from t5_small import SCENE
from transformers import AutoModel, PreTrainedTokenizerFast

FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dir", type=Path)
    folder = parser.parse_args().dir
    folder.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        shutil.copyfile(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name), folder / name)

    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
    chat = tokenizer.apply_chat_template([{"role": "user", "content": "A robot pours tea."}], tokenize=False)
    prompts = [tokenizer(text).input_ids for text in (chat, "Rain", SCENE * 3)]
    write_hidden_states(folder, AutoModel.from_pretrained(folder, dtype=torch.float32).eval(), prompts)


if __name__ == "__main__":
    main()
