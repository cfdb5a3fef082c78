"""RL post-training: the serving and training models, joined in a loop."""
