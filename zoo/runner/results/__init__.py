"""From the fits of a run, or an evaluation, to its scores and files."""
