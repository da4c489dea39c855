"""Min-cost encoding: units, the cost, special tokens and prompts."""
