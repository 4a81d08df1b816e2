"""The demo's SentencePiece vocabulary: a piece for each word of its world, so that any other is unknown."""

import io
import json
import string
import tempfile
from pathlib import Path
from typing import Any

import sentencepiece
from sentencepiece import sentencepiece_model_pb2
from transformers import AutoTokenizer

from demo import world


def write(folder: Path) -> Any:
    """Write the tokenizer's folder, and return it as transformers loads it."""
    trained = io.BytesIO()
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as rules:
        folds = dict(zip(string.ascii_uppercase + "\t\n\r", string.ascii_lowercase + "   ", strict=True))
        print(*(f"{ord(old):X}\t{ord(new):X}" for old, new in folds.items()), sep="\n", file=rules, flush=True)
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(world.WORDS),
            model_writer=trained,
            hard_vocab_limit=False,
            normalization_rule_tsv=rules.name,
            **{"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "minloglevel": 2},
        )
    model = sentencepiece_model_pb2.ModelProto.FromString(trained.getvalue())
    model.normalizer_spec.ClearField("normalization_rule_tsv")
    del model.pieces[3:]
    for piece in ("▁", ".", *(f"▁{word}" for word in world.WORDS)):
        model.pieces.add(piece=piece, score=-1)
    model.trainer_spec.vocab_size = len(model.pieces)

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "spiece.model").write_bytes(model.SerializeToString())
    config = {"tokenizer_class": "T5Tokenizer", "extra_ids": 0, "model_max_length": 512}
    (folder / "tokenizer_config.json").write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
    return AutoTokenizer.from_pretrained(folder)
