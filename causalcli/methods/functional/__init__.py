"""Directions from the form of the mechanism."""
