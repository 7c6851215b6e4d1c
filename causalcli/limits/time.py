"""Sizes and work budgets of time series."""

CHANGE_POINTS = 12
"""In one series."""
