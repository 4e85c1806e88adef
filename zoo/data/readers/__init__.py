"""Readers of a user's own folders, tables and label files."""
