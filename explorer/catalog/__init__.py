"""Hardware, model and software figures, each with its unit, range, basis and source."""
