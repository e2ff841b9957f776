"""Lower bounds from Hankel sections and their sketches."""
