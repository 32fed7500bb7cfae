"""A report as one HTML page, whose security policy allows only its own script and style."""

from __future__ import annotations

import base64
import hashlib
from importlib.resources import files
from string import Template

from longthread.encoding import to_json
from longthread.inspection.report import Report


def page_of(report: Report, title: str) -> str:
    contents = report.contents
    data = {
        "title": title,
        "figures": report.figures,
        "texts": list(contents.texts),
        "changes": contents.changes,
        "frames": contents.frames,
    }
    style, script = _asset("page.css"), "".join(map(_asset, ("common.js", "chart.js", "page.js")))
    return Template(_asset("page.html")).substitute(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        # With no `<`, no text can end the element that holds it.
        data=to_json(data).decode().replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return (files("longthread.inspection") / "assets" / name).read_text("utf-8")


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
