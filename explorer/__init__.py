"""A design-space explorer for AI clusters."""
