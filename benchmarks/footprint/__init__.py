"""Whether memory grows with the log and nothing else, over a very long run."""
