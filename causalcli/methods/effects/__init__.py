"""What setting one variable does to another, once a graph has said what to adjust for."""
