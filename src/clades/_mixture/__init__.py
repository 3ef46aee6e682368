"""The likelihood of single clones under a mixture of branching processes, and the fit to it."""
