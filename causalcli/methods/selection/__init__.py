"""Cause and effect in a sample whose rows were kept according to their outcome."""
