"""Run a sweep."""
