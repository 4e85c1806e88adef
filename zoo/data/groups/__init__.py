"""Which clips share a recording or a speaker."""
