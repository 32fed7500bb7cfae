"""A graph as a Mermaid flowchart."""

from __future__ import annotations

import re
from collections.abc import Sequence

from longthread.graph.parts import Group, Part

_SYNTAX = re.compile(r"[^\w .,-]")


def flowchart(graph: Part) -> str:
    chart = _Chart()
    chart.box('(["output"])', chart.draw(graph, chart.box('(["input"])', [])))
    return "\n    ".join(["flowchart TD", *chart.boxes, *chart.arrows])


class _Chart:
    """Each method draws arrows from the boxes `before`, and returns the last boxes that it drew."""

    def __init__(self) -> None:
        self.boxes: list[str] = []
        self.arrows: list[str] = []

    def box(self, outline: str, before: Sequence[str]) -> list[str]:
        id = f"n{len(self.boxes)}"
        self.boxes.append(id + outline)
        self.arrows += [f"{source} --> {id}" for source in before]
        return [id]

    def draw(self, part: Part, before: list[str]) -> list[str]:
        match part:
            case Group(mode="sequence"):
                return self._in_sequence(part.parts, before)
            case Group(mode="parallel"):
                return self._side_by_side(part.parts, before)
            case Group(mode="branch"):
                label = _quoted("route" if part.router is None else part.router.name)
                return self._side_by_side(part.parts, self.box(f"{{{label}}}", before))
            case Group(mode="loop"):
                head = self.box(f'{{{{"at most {part.max_iter} rounds"}}}}', before)
                ends = self._in_sequence(part.parts, head)
                self.arrows += [f"{end} -.-> {head[0]}" for end in ends]
                return ends
        return self.box(f"[{_quoted(part.name)}]", before)

    def _in_sequence(self, parts: Sequence[Part], before: list[str]) -> list[str]:
        for part in parts:
            before = self.draw(part, before)
        return before

    def _side_by_side(self, parts: Sequence[Part], before: list[str]) -> list[str]:
        return [end for part in parts for end in self.draw(part, before)]


def _quoted(name: str) -> str:
    return '"' + _SYNTAX.sub(lambda found: f"#{ord(found[0])};", name) + '"'
