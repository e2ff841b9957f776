"""System identification, on plain arrays."""
