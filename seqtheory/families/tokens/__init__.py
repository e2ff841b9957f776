"""Recall, copying and state tracking: tasks that are scored at some steps, and their bounds."""
