"""The dense linear RNN and the diagonal state-space model."""
