"""The parts of `granger`: what it starts from, effects within a step, its doubts, and its graph."""
