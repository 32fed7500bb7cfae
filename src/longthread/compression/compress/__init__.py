"""Compresses a list of messages in one go, message by message, and reports what went."""

from longthread.compression.compress.api import acompress, compress
from longthread.compression.compress.categories import Category
from longthread.compression.compress.draft import Removal
from longthread.compression.compress.result import CompressedResult

__all__ = ["Category", "CompressedResult", "Removal", "acompress", "compress"]
