"""The one place that deals with broken Unicode and broken JSON.

The log and the database keep text exactly as it came, with the `exact_` functions. Whatever goes to
a model, a tokenizer or a terminal is repaired on the way, by `well_formed` or `to_json`.
`loose_json` reads the almost-JSON that models write.
"""

from longthread.encoding.json_text import as_json, as_text, exact_json, from_json, to_json
from longthread.encoding.unicode import (
    byte_size,
    exact_bytes,
    exact_text,
    well_formed,
    well_formed_data,
)

__all__ = [
    "as_json",
    "as_text",
    "byte_size",
    "exact_bytes",
    "exact_json",
    "exact_text",
    "from_json",
    "to_json",
    "well_formed",
    "well_formed_data",
]
