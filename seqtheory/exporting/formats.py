"""A traced program as the bytes of a .pt2 or an .onnx file, and those bytes run again."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from seqtheory.exporting.programs import Program
from seqtheory.numerics.arrays import Array

DESCRIPTION = "seqtheory.json"
Loaded = Callable[..., list[Array]]
"""From the arrays x, or state and x, to y, or y and the next state."""


def torch_bytes(program: Program, description: dict[str, Any]) -> bytes:
    """What `torch.export.load` reads, without the source's paths."""
    for module in program.traced.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)
    content = io.BytesIO()
    torch.export.save(program.traced, content, extra_files={DESCRIPTION: json.dumps(description)})
    return content.getvalue()


def load_torch(content: bytes) -> Loaded:
    """The program in those bytes."""
    module = torch.export.load(io.BytesIO(content)).module()

    def run(*inputs: Array) -> list[Array]:
        with torch.no_grad():
            outputs = module(*map(torch.tensor, inputs))
        return [each.numpy() for each in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


def onnx_bytes(program: Program, description: dict[str, Any]) -> bytes:
    """A valid ONNX model, without the source's paths."""
    import onnx
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass
    from onnxscript import optimizer

    from seqtheory.exporting.translations import TRANSLATIONS

    is_step = program.rest is not None
    converted = torch.onnx.export(
        program.traced,
        input_names=["state", "x"] if is_step else ["x"],
        output_names=["y", "next_state"] if is_step else ["y"],
        custom_translation_table=TRANSLATIONS,
        optimize=False,  # It would drop a factor near 1 and a term near 0, which may be weights.
        verbose=False,
    )
    assert converted
    optimizer.fold_constants(converted.model)
    optimizer.remove_unused_nodes(converted.model)
    ClearMetadataAndDocStringPass()(converted.model)
    converted.model.metadata_props[DESCRIPTION] = json.dumps(description)
    content = converted.model_proto.SerializeToString()
    onnx.checker.check_model(content)
    return content


def load_onnx(content: bytes) -> Loaded:
    """The model in those bytes, under ONNX's own reference evaluator."""
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(content)
    return lambda *inputs: list(evaluator.run(None, dict(zip(evaluator.input_names, inputs, strict=True))))


def output(loaded: Loaded, program: Program, x: Array) -> Array:
    """The output on x from rest, whole or step by step."""
    if program.rest is None:
        return loaded(x)[0]
    state, outputs = np.zeros((len(x), program.rest), x.dtype), []
    for current in x.swapaxes(0, 1):
        y, state = loaded(state, current.copy())
        outputs.append(y)
    return np.stack(outputs, 1)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """torch prints whole graphs when a trace fails, and warns of packages that nobody asked for."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
