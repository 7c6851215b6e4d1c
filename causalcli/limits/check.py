"""Sizes and work budgets of `check`."""

CHECKED_NODES = 500
CONFIRMED_VIOLATIONS = 30
OPEN_EDGE_SETS = 256
"""The conditioning sets tried for a pair that has open edges around it."""
INSPECT_LEVELS = 30
"""`inspect` leaves categories with more levels out of its checks on shapes."""
