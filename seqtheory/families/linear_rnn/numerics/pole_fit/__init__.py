"""Refinement of a model's poles, by variable projection on a grid."""
