"""Designs to result rows."""
