"""A run around the method: its checkpoints, its manifest, and what it stores."""
