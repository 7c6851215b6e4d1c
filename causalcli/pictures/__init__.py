"""What plots show: plain numbers in the data's own units, one record per kind of plot."""
