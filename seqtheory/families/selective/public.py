"""What this family offers to users' own modules. Importing it loads no torch."""

from typing import TYPE_CHECKING

from seqtheory.core.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor


def selective_scan(u: "Tensor", step: "Tensor", rate: "Tensor", B: "Tensor", C: "Tensor") -> "Tensor":
    """Mamba's recurrence from rest: in each channel, h <- exp(-step rate) h + step u B and y = C.h.

    u, step and y are (batch, time, channels), B and C (batch, time, states), and rate (channels, states).
    """
    from seqtheory.core.tracing import is_open, scan
    from seqtheory.families.selective.operations import mamba_scan

    shapes = [tuple(each.shape) for each in (u, step, rate, B, C)]
    fits = u.ndim == B.ndim == 3 and step.shape == u.shape and C.shape == B.shape and B.shape[:2] == u.shape[:2]
    if not fits or rate.shape != (u.shape[2], B.shape[2]):
        raise InputError(
            "selective_scan takes u and step (batch, time, channels), rate (channels, states), and B and C "
            f"(batch, time, states); got {', '.join(map(str, shapes))}."
        )
    if is_open(u.shape[1]):
        sequences = [each.transpose(0, 1) for each in (u, step, B, C)]
        return scan(_selective_step, u.new_zeros(u.shape[0], *rate.shape), sequences, [rate]).transpose(0, 1)
    u, step, B, C = (each.permute(2, 1, 0) for each in (u, step, B, C))
    return mamba_scan(u, step, rate, B, C).permute(2, 1, 0).contiguous()


def _selective_step(
    h: "Tensor", u: "Tensor", step: "Tensor", B: "Tensor", C: "Tensor", rate: "Tensor"
) -> tuple["Tensor", "Tensor"]:
    """The output and the next h (batch, channels, states)."""
    h = (-step[..., None] * rate).exp() * h + (step * u)[..., None] * B[:, None]
    return (h * C[:, None]).sum(2), h
