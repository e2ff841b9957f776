"""The construction of a linear RNN from a kernel."""
