"""Whether time and memory grow in step with the history, and with one huge result."""
