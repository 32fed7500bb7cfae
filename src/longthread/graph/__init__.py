"""Graphs of nodes, joined by operators and run here or on Ray Serve. It knows no LLM."""
