"""The version store, and the scheduled rebuild that adds to it."""
