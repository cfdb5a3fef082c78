"""Batch queues: jobs on whole GPUs, replayed one by one."""
