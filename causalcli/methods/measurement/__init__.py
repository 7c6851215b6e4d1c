"""The graph among variables that are seen only through noisy readings."""
