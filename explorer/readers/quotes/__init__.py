"""Read a vendor's quote: its sheets, columns, lines and totals, and what each line is."""
