"""The random walk over cells that CellRank is given."""
