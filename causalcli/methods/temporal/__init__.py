"""Cause and effect in time series."""
