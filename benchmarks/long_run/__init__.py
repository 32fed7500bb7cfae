"""Whether a step costs the same at the end of a long run as at its start."""
