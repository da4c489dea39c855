"""Exports: a vocabulary in the formats of Hugging Face and llama.cpp."""
