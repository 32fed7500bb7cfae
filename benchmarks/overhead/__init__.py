"""Client CPU beside agno and a bare loop, for the same requests."""
