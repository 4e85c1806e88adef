"""Metrics, their uncertainty, calibration and cost."""
