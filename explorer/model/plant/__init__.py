"""What is bought, housed and powered, and what it costs."""
