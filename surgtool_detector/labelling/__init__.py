"""Helping a user to label a recording."""
