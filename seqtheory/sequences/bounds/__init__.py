"""Bounds that any sequence architecture can get, from the window that it sees or the state that it declares."""
