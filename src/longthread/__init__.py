"""LLM agents whose conversations never overflow the window and never lose a message."""

import lazy_loader

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)

# These need an extra in order to load, and `import *` must work without any.
_OF_MEMORY = {"Hit", "Memory", "Pipeline", "Vector", "build_pipeline"}
_OF_LANGCHAIN = {"LangChainAdapter", "LangChainMiddleware"}
__all__ = sorted(set(_names) - _OF_MEMORY - _OF_LANGCHAIN)
