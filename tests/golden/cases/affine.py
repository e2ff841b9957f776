"""N3 on filters, N6, and the constructed state-affine system."""

from ..quantities import SEARCH, SweepCase
from .shared import ROUGH, decaying, named

CONSTRUCTED = {"solver": "construct", "effort": "fast", "horizon": 16, "width": [1, 2]}
THREE_OUTPUTS = named("kernel", rho=decaying(1, 3))
READOUT = {"solver": named("ridge", rows=512), "effort": "fast", "horizon": 16, "width": 2}
ESN = named("esn", radius=0.8, input_scale=0.5, leak=1.0, bias=0.2)

GROUPS = {
    "affine": {
        "black-box": SweepCase("wiener", "state_affine", SEARCH, **CONSTRUCTED),
        "linear": SweepCase(ROUGH, "state_affine", SEARCH, **CONSTRUCTED),
        "readout": SweepCase(THREE_OUTPUTS, ESN, **READOUT),
        "readout-black-box": SweepCase(named("wiener", linear=THREE_OUTPUTS), ESN, **READOUT),
    },
}
