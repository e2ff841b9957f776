"""Gated linear recurrences: linear attention and its gated and delta forms, Mamba and minGRU."""
