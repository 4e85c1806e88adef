"""One module for each head."""
