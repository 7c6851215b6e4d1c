"""Sizes and work budgets of the functional causal models and of `selection`."""

RESIDUAL_TEST_ROWS = 5000
"""No model is exact, and with more rows than this the test would reject for flaws that do not matter."""
