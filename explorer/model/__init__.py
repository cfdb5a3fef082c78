"""The physics and economics: pure functions over arrays that broadcast."""
