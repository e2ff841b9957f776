"""The errors of a model of a kernel or a filter."""
