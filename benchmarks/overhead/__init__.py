"""Client CPU beside other agent libraries and a bare loop, for the same requests."""
