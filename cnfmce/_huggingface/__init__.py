"""Export to Hugging Face."""
