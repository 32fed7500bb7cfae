"""`longthread serve`: REST against agent-ctx-compress, and the proxy against a bare loop."""
