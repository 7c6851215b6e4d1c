"""Causes among variables that are seen only through noisy readings: factors, and columns with errors."""
