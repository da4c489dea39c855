"""Counting and filtering as functions of batches. An `Engine` runs them; none knows Spark."""
