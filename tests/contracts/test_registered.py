import pytest

import seqtheory as st
from seqtheory.contracts.run import subjects


@pytest.mark.parametrize("component", subjects(None), ids=lambda component: f"{component.kind}-{component.name}")
def test_every_registered_component_keeps_its_contracts(component):
    st.check(component)
