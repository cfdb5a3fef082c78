"""Hold the model against measurements, and fit it to them."""
