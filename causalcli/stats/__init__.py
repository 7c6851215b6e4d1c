"""Statistics of a table: Gram matrices, tests, scores, kernels and smoothers."""
