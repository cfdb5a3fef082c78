"""A batch queue as a part of a mix: its keys, its jobs and their replays."""
