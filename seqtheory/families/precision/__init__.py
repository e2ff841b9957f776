"""What the precision of a state does to its memory, whatever the architecture."""
