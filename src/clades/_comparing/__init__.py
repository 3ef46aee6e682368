"""Comparing groups of clones against simulated nulls, and models on held-out counts."""
