"""LLM agents whose conversations never overflow the window and never lose a message."""

import lazy_loader

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)

# So that `import *` works without the extras that these need in order to load.
__all__ = sorted(set(_names) - {"LangChainAdapter", "LangChainMiddleware", "Vector"})
