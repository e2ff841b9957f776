"""Nonlinear recurrent networks: RNN, GRU and LSTM."""
