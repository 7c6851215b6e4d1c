"""Repeats any pipeline."""
