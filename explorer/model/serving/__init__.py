"""A steady-state model of serving under continuous batching."""
