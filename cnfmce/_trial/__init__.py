"""A trial: the same small language model, trained once for each tokenizer and seed."""
