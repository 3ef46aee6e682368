"""Genes that differ between groups of clones, on arrays."""
