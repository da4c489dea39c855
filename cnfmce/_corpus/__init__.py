"""The one corpus reader. The driver plans splits, and each task reads its own. No Spark."""
