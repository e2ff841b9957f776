"""`st.targets`: every built-in target, by the name of its class."""

from seqtheory.engine.discovery import exporter

__getattr__, __dir__ = exporter("target")
