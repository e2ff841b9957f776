"""The constructions behind those theorems."""
