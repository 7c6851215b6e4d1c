"""From a table as it was read to the variables, keys and rows that a method sees. Every command shares it."""
