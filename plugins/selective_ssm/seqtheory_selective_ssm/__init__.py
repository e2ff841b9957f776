"""A selective state-space architecture, after Mamba (Gu and Dao 2023)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import seqtheory as st

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class SelectiveSSM(st.Architecture):
    """Gated state-space layers whose step, input map and output map depend on the input.

    Each of `depth` layers has `width` channels, each with `state` real states and a causal filter of `taps` lags.
    """

    state: st.Count = 4
    taps: st.Count = 4

    revision: ClassVar[int] = 1
    axes: ClassVar[Mapping[str, st.Axis]] = {"width": st.Axis((2, 4, 8, 16), 1024), "depth": st.Axis((1,), 32)}

    def build(self, budget: st.Budget, signature: st.Signature) -> "torch.nn.Module":
        from seqtheory_selective_ssm.network import Network

        return Network(signature.inputs, signature.outputs, budget["width"], budget["depth"], self.state, self.taps)

    def declared(self, budget: st.Budget, weights: Mapping[str, Any]) -> st.Budget:
        rates = [array for name, array in weights.items() if name.endswith("log_rate")]
        return {"width": len(rates[0]), "depth": len(rates)}

    def carried_state(self, budget: st.Budget, signature: st.Signature) -> "st.State":
        """One layer is affine in its states. A second layer's step and maps depend on the first one's."""
        channels = budget["width"] * budget["depth"]
        buffered = channels * (self.taps - 1)
        return st.State(
            size=channels * self.state + buffered,
            continuous=True,
            affine=budget["depth"] == 1,
            span=self.taps,
            buffered=buffered,
            readout=budget["width"],
        )


@st.hookimpl
def seqtheory_architectures() -> list[type[st.Architecture]]:
    return [SelectiveSSM]
