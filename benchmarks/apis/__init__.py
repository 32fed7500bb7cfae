"""The cost of a turn and of a chunk on each wire API."""
