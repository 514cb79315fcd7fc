"""Metrics, the report and timing."""
