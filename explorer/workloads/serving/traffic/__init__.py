"""Serving with `[workload.traffic]`: a demand to meet, in place of a load to find."""
