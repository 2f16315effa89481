"""What a model is given of a question and its files."""
