"""Turn a front into a decision."""
