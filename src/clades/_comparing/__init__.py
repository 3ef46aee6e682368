"""Tests between groups of clones, on fitted rates and simulated nulls."""
