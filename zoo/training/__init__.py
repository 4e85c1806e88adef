"""From clips to a fitted classifier."""
