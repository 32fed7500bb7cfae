"""Graphs of nodes, joined by operators and run locally or on Ray Serve.

`parts` defines what a graph is made of. `interpreter`, `runner`, `mermaid` and `ray` read those
parts. `nodes` sits on top: it adds the operators and `compile` to make the classes that users see.
"""
