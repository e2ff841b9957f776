"""The classical theorems of static approximation."""
