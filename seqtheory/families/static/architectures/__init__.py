"""Networks and series."""
