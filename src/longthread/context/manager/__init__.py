"""The engine for a loop of your own, with other strategies to choose from."""
