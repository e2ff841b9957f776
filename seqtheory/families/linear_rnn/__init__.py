"""Linear recurrences, dense or diagonal."""
