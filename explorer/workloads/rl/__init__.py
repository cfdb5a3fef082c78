"""RL post-training as a kind of workload."""
