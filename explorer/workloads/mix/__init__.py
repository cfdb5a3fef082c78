"""Several workloads on one cluster."""
