"""Forks and kills a working agent at random points, and checks what it left."""
