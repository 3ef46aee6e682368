"""Clones as arrays: labels, counts, clustering and clonal statistics."""
