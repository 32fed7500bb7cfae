"""What a graph costs for each node, beside LangGraph."""
