"""The context engine for conversations that you keep yourself: `ContextManager` and `compress`."""
