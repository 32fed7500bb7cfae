"""The strategies besides the digest. `context/overflow.py` has the protocol that all follow."""
