"""Functions of a vector, and the networks and series that approximate them."""
