"""Reads back, or searches for, what views leave out."""

from longthread.context.recall.tool import (
    DESCRIPTION,
    NAMES,
    PARAMETERS,
    answer,
    checked,
    is_page,
    recall,
    spec,
)

__all__ = [
    "DESCRIPTION",
    "NAMES",
    "PARAMETERS",
    "answer",
    "checked",
    "is_page",
    "recall",
    "spec",
]
