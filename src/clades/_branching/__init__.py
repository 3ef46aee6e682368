"""The branching process that a set of rates defines for single clones, on arrays."""
