"""What several commands do: search for a graph, test directions, and turn an estimate into a graph."""
