"""Whether views show the bytes of the original, and `recall` gives the rest."""
