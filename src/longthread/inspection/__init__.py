"""What a model saw at each step of a conversation, and what that cost. A step is one model call."""

from longthread.inspection.page import page_of
from longthread.inspection.report import Report, inspect_saved, inspect_thread

__all__ = ["Report", "inspect_saved", "inspect_thread", "page_of"]
