"""Checks, runs and builds ONNX models for the tests that stand in for TensorRT.

Requests come on standard input and replies go to standard output. Each is a count of parts, and then
each part's length and bytes; the numbers are 64-bit and little-endian. A reply begins with an error
message, which is empty if all went well.

    check MODEL          a part "in|out BYTES NAME" for each input and output
    run MODEL INPUT...   the outputs
    build MODEL LIMIT    the bytes of scratch in the engine that TensorRT-RTX builds with LIMIT bytes of workspace
"""

import functools
import math
import re
import struct
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper


def shape(value: onnx.ValueInfoProto) -> list[int]:
    return [dim.dim_value for dim in value.type.tensor_type.shape.dim]


def is_bf16(value: onnx.ValueInfoProto) -> bool:
    return bool(value.type.tensor_type.elem_type == TensorProto.BFLOAT16)


def check(data: bytes) -> Iterator[bytes]:
    model = onnx.load_from_string(data)
    onnx.checker.check_model(model, full_check=True)
    for direction, values in (("in", model.graph.input), ("out", model.graph.output)):
        for value in values:
            yield f"{direction} {math.prod(shape(value)) * (2 if is_bf16(value) else 4)} {value.name}".encode()


def widen(model: onnx.ModelProto) -> None:
    """Holds bf16 tensors in float32, rounded after each node. ONNX Runtime has few kernels for bf16 itself."""
    inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    narrow = {value.name for value in (*inferred.value_info, *inferred.output) if is_bf16(value)}
    nodes = []
    for node in inferred.node:
        nodes.append(node)
        name = node.output[0]
        if name in narrow:
            if node.op_type == "Cast":
                node.attribute[0].i = TensorProto.FLOAT
            node.output[0] = name + " wide"
            nodes.append(helper.make_node("Cast", [name + " wide"], [name + " narrow"], to=TensorProto.BFLOAT16))
            nodes.append(helper.make_node("Cast", [name + " narrow"], [name], to=TensorProto.FLOAT))
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.elem_type = TensorProto.FLOAT


def expand_masks(model: onnx.ModelProto) -> None:
    """Gives Attention's mask a row for each query. The standard lets one row serve all, but ONNX Runtime does not."""
    shapes = {value.name: shape(value) for value in onnx.shape_inference.infer_shapes(model).graph.value_info}
    for i, node in reversed(list(enumerate(model.graph.node))):
        if node.op_type == "Attention" and len(node.input) > 3:
            mask, rows = node.input[3], node.name + " rows"
            model.graph.initializer.append(
                helper.make_tensor(rows, TensorProto.INT64, [2], [shapes[node.input[0]][2], 1])
            )
            node.input[3] = node.name + " mask"
            model.graph.node.insert(i, helper.make_node("Expand", [mask, rows], [node.input[3]]))


@functools.cache
def load(data: bytes) -> tuple[onnx.GraphProto, onnxruntime.InferenceSession]:
    model = onnx.load_from_string(data)
    expand_masks(model)
    widen(model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnx.load_from_string(data).graph, onnxruntime.InferenceSession(model.SerializeToString(), options)


def run(data: bytes, *inputs: bytes) -> Iterator[bytes]:
    graph, session = load(data)
    feeds = {}
    for value, raw in zip(graph.input, inputs, strict=True):
        bits = (
            np.frombuffer(raw, np.uint16).astype(np.uint32) << 16 if is_bf16(value) else np.frombuffer(raw, np.uint32)
        )
        feeds[value.name] = bits.view(np.float32).reshape(shape(value))
    for value, result in zip(graph.output, session.run(None, feeds), strict=True):
        yield (result.view(np.uint32) >> 16).astype(np.uint16).tobytes() if is_bf16(value) else result.tobytes()


@functools.cache
def rtx() -> tuple[Any, Any]:
    """Returns TensorRT-RTX, and the one logger that it may be given."""
    import tensorrt_rtx_libs  # noqa: F401, I001 (this loads the libraries for the next)
    import tensorrt_rtx_bindings as trt

    class Logger(trt.ILogger):
        def __init__(self) -> None:
            super().__init__()
            self.lines: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.WARNING) or "Total Activation" in message:
                self.lines.append(message)

    return trt, Logger()


def build(data: bytes, workspace: bytes) -> Iterator[bytes]:
    trt, logger = rtx()
    logger.lines.clear()
    builder = trt.Builder(logger)
    network, config = builder.create_network(0), builder.create_builder_config()
    parser = trt.OnnxParser(network, logger)
    config.max_aux_streams = 0
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, int(workspace))
    config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM89, 0)
    if not parser.parse(data) or not builder.build_serialized_network(network, config) or len(logger.lines) != 1:
        raise RuntimeError(logger.lines)
    yield re.findall(r"\d+", logger.lines[0])[0].encode()  # only a GPU could load the engine, and ask it


COMMANDS: dict[bytes, Callable[..., Iterator[bytes]]] = {b"check": check, b"run": run, b"build": build}


def main() -> None:
    read, out = sys.stdin.buffer.read, sys.stdout.buffer
    while count := read(8):
        command, *parts = (read(*struct.unpack("<Q", read(8))) for _ in range(*struct.unpack("<Q", count)))
        try:
            reply = [b"", *COMMANDS[command](*parts)]
        except Exception as error:
            reply = [repr(error).encode()]
        out.write(struct.pack("<Q", len(reply)))
        for part in reply:
            out.write(struct.pack("<Q", len(part)) + part)
        out.flush()


if __name__ == "__main__":
    main()
