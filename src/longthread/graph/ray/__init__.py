"""Graphs on Ray Serve."""
