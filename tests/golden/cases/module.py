"""A torch module as a target."""

import seqtheory as st

from ..quantities import TargetCase

GROUPS = {"target": {"module": TargetCase(lambda folder: st.targets.Module.example()["target"])}}
