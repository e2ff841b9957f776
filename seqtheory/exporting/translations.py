"""ONNX for the torch operations whose own translation loses float64's digits, or does not run in float64."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir
import torch
from onnxscript import opset18

op: Any = opset18


def scalar_tensor(s: float, dtype: int = 1, layout: str = "", device: str = "", pin_memory: bool = False) -> Any:
    """A number as a tensor of the ONNX type `dtype`, without a detour through float32."""
    return op.Cast(op.Constant(value=onnx_ir.tensor(np.array(s))) if isinstance(s, float) else s, to=dtype)


def layer_norm(
    x: Any, shape: Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5, cudnn_enable: bool = True
) -> Any:
    """Written out, since LayerNormalization computes its moments in float32."""
    axes = op.Constant(value_ints=list(range(-len(shape), 0)))
    centred = op.Sub(x, op.ReduceMean(x, axes))
    variance = op.ReduceMean(op.Mul(centred, centred), axes)
    y = op.Div(centred, op.Sqrt(op.Add(variance, scalar_tensor(eps, x.dtype))))
    y = y if weight is None else op.Mul(y, weight)
    return y if bias is None else op.Add(y, bias)


def softplus(x: Any, beta: float = 1.0, threshold: float = 20.0) -> Any:
    """Written out, since ONNX Runtime has Softplus only in float32."""
    one, steepness, limit = (scalar_tensor(float(value), x.dtype) for value in (1, beta, threshold))
    z = op.Mul(x, steepness)
    return op.Where(op.Greater(z, limit), x, op.Div(op.Log(op.Add(one, op.Exp(op.Min(z, limit)))), steepness))


TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    torch.ops.aten.scalar_tensor.default: scalar_tensor,
    torch.ops.aten.layer_norm.default: layer_norm,
    torch.ops.aten.softplus.default: softplus,
}
