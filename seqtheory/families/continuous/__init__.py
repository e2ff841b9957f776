"""Linear targets and linear RNNs of continuous time."""
