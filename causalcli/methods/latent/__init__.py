"""Causes among variables that are seen only through noisy readings."""
