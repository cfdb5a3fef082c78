"""Logs, benchmark results and launch files, as a measurement table. They are read, and never run."""
