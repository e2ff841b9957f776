"""Finite groups, random choices and intervals for a rate."""
