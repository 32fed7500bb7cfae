"""Adapters for other frameworks: a module or folder for each."""
