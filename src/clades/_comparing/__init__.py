"""Comparing groups of clones against simulated nulls."""
