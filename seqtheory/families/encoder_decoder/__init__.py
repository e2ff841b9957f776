"""Recurrent encoder-decoders, and their two-time targets."""
