"""`st.norms`: every built-in norm, by the name of its class."""

from seqtheory.engine.discovery import exporter

__getattr__, __dir__ = exporter("norm")
