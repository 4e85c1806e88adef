"""Labelled clips: where they come from, whether they are sound, and how they are split."""
