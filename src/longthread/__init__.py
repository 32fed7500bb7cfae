"""LLM agents whose conversations never overflow the window and never lose a message."""

from importlib.util import find_spec as _find_spec

import lazy_loader

__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)

# These need an extra in order to load, and `import *` and `help` must work without any. LangChain's
# are left out even with theirs, as it is slow to import.
_OF_MEMORY = (
    set() if _find_spec("Stemmer") else {"Hit", "Memory", "Pipeline", "Vector", "build_pipeline"}
)
__all__ = sorted(set(_names) - _OF_MEMORY - {"LangChainAdapter", "LangChainMiddleware"})


def __dir__() -> list[str]:
    return __all__.copy()
