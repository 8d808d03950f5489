"""The seeds, inputs and weights that the reference and the candidate are given."""
