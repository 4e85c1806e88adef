"""Recipes: reading them, and turning a grid into checked combinations."""
