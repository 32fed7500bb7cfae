"""Compresses a list of messages in one go, message by message, and reports what went."""

from longthread.context.compress.api import acompress, compress
from longthread.context.compress.categories import Category
from longthread.context.compress.draft import Removal
from longthread.context.compress.result import CompressedResult

__all__ = ["Category", "CompressedResult", "Removal", "acompress", "compress"]
