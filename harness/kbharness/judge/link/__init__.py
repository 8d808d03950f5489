"""How a judging process talks to the candidate and to the harness."""
