"""Mechanisms that change over time or between domains (Huang, Zhang et al., CD-NOD)."""
