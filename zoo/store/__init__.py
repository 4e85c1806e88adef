"""What lives on disk or on a hub: weights, downloads and saved models."""
