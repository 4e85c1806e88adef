"""Decoding, resampling and windowing."""
