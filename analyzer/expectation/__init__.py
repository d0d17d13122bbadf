"""Expected complexity, proved from the summaries of a program."""
