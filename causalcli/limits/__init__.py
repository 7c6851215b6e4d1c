"""Sizes and work budgets."""
