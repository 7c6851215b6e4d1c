"""Estimators of a total effect."""
