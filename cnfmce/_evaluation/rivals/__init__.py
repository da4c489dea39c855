"""The tokenizers that ours is measured beside."""
