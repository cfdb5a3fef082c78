"""From switches and links to the time of a collective."""
