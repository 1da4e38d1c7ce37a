"""Runs the checker over many files: in parallel, cached, and filtered by suppressions and baselines."""
