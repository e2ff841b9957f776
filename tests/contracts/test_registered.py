import pytest

import seqtheory as st
from seqtheory.contracts.run import subjects


@pytest.mark.parametrize("component", subjects(None), ids=lambda component: f"{component.kind}-{component.name}")
def test_every_registered_component_keeps_its_contracts(component):
    if component.name in ("volterra_truncation", "volterra_tail") and not component.example():
        pytest.xfail("needs an example() with a shift register")
    st.check(component)
