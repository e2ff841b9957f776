"""`st.solvers`: every built-in solver, by the name of its class."""

from seqtheory.engine.discovery import exporter

__getattr__, __dir__ = exporter("solver")
