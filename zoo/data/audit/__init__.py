"""Checks of the audio and the labels, before any training."""
