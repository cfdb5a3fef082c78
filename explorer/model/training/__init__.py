"""One training step, and the run that it adds up to."""
