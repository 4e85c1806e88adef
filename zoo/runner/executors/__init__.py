"""What does a run's tasks: this process, all that a launcher started, or a Ray cluster."""
