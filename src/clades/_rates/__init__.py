"""The rate model on arrays: objective, solvers and uncertainty."""
