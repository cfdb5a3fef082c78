"""The run folder and the Pareto front."""
