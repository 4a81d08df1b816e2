"""bench_quantized.py COSMOS DIR: compare a job's peak resident memory with the size of its quantized transformer.

DIR is the output of fullsize.py. The files have the 2B model's tensors, and hold zeros, which take as much memory as
any other values. The picture is tiny and its prompt is cached, so that little else is in memory.
"""

import json
import math
import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

Shapes = dict[str, list[int]]
GGUF_TYPES = {"BF16": (30, 1, 2), "Q8_0": (8, 32, 34), "Q6_K": (14, 256, 210), "Q4_K": (12, 256, 144)}  # values, bytes
JOB = "gen txt2img rain --quiet --device cpu --width 64 --height 64 --steps 2 --guidance-scale 1"
ROTATED = {"format": "int8_tensorwise", "convrot": True}


def read_shapes(folder: Path) -> Shapes:
    with next(folder.glob("*.safetensors")).open("rb") as file:
        header = json.loads(file.read(*struct.unpack("<Q", file.read(8))))
    return {name: entry["shape"] for name, entry in header.items() if name != "__metadata__"}


def is_quantized(name: str, shape: list[int]) -> bool:
    return name.startswith("transformer_blocks.") and len(shape) == 2


def safetensors_header(shapes: Shapes, element: str) -> tuple[bytes, int]:
    """Return the header, and the size of the data."""
    tensors, layers = {name: ("BF16", 2, shape) for name, shape in shapes.items()}, {}
    for name, shape in shapes.items():
        if element != "BF16" and is_quantized(name, shape):
            tensors |= {name: (element, 1, shape), f"{name}_scale": ("F32", 4, [shape[0], 1])}
            layers[name.removesuffix(".weight")] = ROTATED if element == "I8" else {}
    header: dict[str, object] = {"__metadata__": {"_quantization_metadata": json.dumps({"layers": layers})}}
    end = 0
    for name, (dtype, size, shape) in tensors.items():
        start, end = end, end + size * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text, end


def gguf_header(shapes: Shapes, element: str) -> tuple[bytes, int]:
    header, end = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), 0), 0
    for name, shape in shapes.items():
        kind, length, size = GGUF_TYPES[element if is_quantized(name, shape) else "BF16"]
        header += struct.pack(f"<Q{len(name)}sI", len(name), name.encode(), len(shape))
        header += struct.pack(f"<{len(shape)}QIQ", *reversed(shape), kind, end)
        end += math.ceil(math.prod(shape) // length * size / 32) * 32
    return header + bytes(-len(header) % 32), end


def peak_bytes(cosmos: str, root: Path, transformer: Path) -> int:
    paths: list[str | Path] = ["--model", root, "--transformer", transformer, "-o", transformer.with_suffix(".png")]
    with subprocess.Popen([cosmos, *JOB.split(), *paths], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit("cosmos failed")
    return usage.ru_maxrss * 1024


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    root = Path(sys.argv[2])
    shapes = read_shapes(root / "txt2img/transformer")
    print("| Format | File | Peak resident memory |\n|---|---|---|")
    with tempfile.TemporaryDirectory(dir=root) as scratch:
        os.environ["COSMOS_CACHE_DIR"] = scratch
        for i, element in enumerate(("BF16", "BF16", "F8_E4M3", "I8", "Q8_0", "Q6_K", "Q4_K")):
            header, size = (gguf_header if element.startswith("Q") else safetensors_header)(shapes, element)
            path = Path(scratch, f"{i}.weights")
            path.write_bytes(header)
            os.truncate(path, len(header) + size)
            peak = peak_bytes(sys.argv[1], root, path)
            if i > 0:  # the first run only encodes the prompt
                print(f"| {element} | {path.stat().st_size / 1e9:.2f} GB | {peak / 1e9:.2f} GB |", flush=True)
            path.unlink()


if __name__ == "__main__":
    main()
