"""Where work runs: on threads or on Spark. Nothing outside this folder knows Spark."""
