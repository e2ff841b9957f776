"""Systems known only through measured rows, and their identification."""
