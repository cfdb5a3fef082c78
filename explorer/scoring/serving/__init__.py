"""Scoring of serving designs."""
