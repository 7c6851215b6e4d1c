"""Sizes and work budgets of the optimizers, and of the methods for hidden steps, factors and measurement error."""

FEWEST_SCORING_STEPS, SCORING_STEPS = 5, 40
SCORING_WORK = 3e9
"""In steps times parameters cubed. A large fit that has not settled by then is creeping towards a boundary."""
SERIES_TAIL_DF = 10_000
"""Up to here a chi-squared tail is summed, one term for each two degrees of freedom, sooner than scipy is loaded."""
