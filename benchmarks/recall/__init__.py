"""Whether one search finds a name that a view has left out."""
