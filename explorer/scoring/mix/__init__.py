"""Scoring a mix: size each workload, share out the GPUs, and replay the queues on what is left."""
