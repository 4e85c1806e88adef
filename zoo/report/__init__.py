"""Results as a terminal table and as a page."""
