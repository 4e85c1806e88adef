"""The built-in datasets, and those of Hugging Face."""
