"""Can the judge tell right from wrong on a task? Puts answers of known worth before it."""
