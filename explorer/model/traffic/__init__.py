"""Serving under real traffic: its description, the tails of latency, a replay, and a day's costs."""
