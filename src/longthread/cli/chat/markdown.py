"""Renders Markdown as it streams.

A terminal cannot redraw what has scrolled away. So each block is printed once, when the next one
begins, and until then only the end of it is drawn, as a preview.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import dropwhile
from typing import ClassVar

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Markdown, MarkdownElement, TableElement
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from longthread.text import printable

# HTML stays text, or rich would drop the `<T>` of `Vec<T>`. So do the definitions of links,
# which come too late for what is already printed.
_DISABLED = ["html_block", "html_inline", "reference"]
_ENABLED = ["strikethrough", "table"]
_PARSER = MarkdownIt().enable(_ENABLED).disable(_DISABLED)
_BLOCK_PARSER = MarkdownIt().enable(_ENABLED).disable([*_DISABLED, "inline"])

_PREVIEW_CHARACTERS = 4_000  # This is about a screenful, which is all that a preview can show.
# An open block is parsed again only when it has grown by this factor, so total work is linear.
_GROWTH = 1.03


class MarkdownStream:
    def __init__(self, console: Console, style: str = "none") -> None:
        self._console, self._style = console, style
        self._chunks: list[str] = []
        self._open = ""
        self._parse_at = 0.0

    def add(self, text: str) -> None:
        self._chunks.append(text)

    def take_finished(self) -> list[Text]:
        """The lines of the blocks that no further text can change."""
        self._gather()
        if len(self._open) <= self._parse_at:
            return []
        # Half a line may yet turn out to belong to the block before it.
        *lines, partial = self._open.split("\n")
        tokens = _BLOCK_PARSER.parse("\n".join(lines))
        last = max((token.map[0] for token in tokens if token.map and not token.level), default=0)
        self._open = "\n".join([*lines[last:], partial])
        self._parse_at = len(self._open) * _GROWTH
        return self._render("\n".join(lines[:last]))

    def take_rest(self) -> list[Text]:
        self._gather()
        rest, self._open = self._open, ""
        return self._render(rest)

    def preview(self, height: int) -> list[Text]:
        """The last lines of the open block, at a cost that does not grow with it."""
        source = self._open
        if len(source) > 2 * _PREVIEW_CHARACTERS:
            # A block's first lines say what it is: the fence of code, the header of a table.
            head, tail = source[:_PREVIEW_CHARACTERS], source[-_PREVIEW_CHARACTERS:]
            source = "\n".join([*head.split("\n")[:2], tail.split("\n", 1)[-1]])
        return self._render(source)[-height:]

    def _gather(self) -> None:
        if self._chunks:
            self._open += printable("".join(self._chunks))
            self._chunks.clear()

    def _render(self, source: str) -> list[Text]:
        """The lines of some whole blocks, with one blank line after them."""
        lines = list(dropwhile(lambda line: not line, self._lines(source)))
        while lines and not lines[-1]:
            lines.pop()
        return [*lines, Text()] if lines else []

    def _lines(self, source: str) -> Iterator[Text]:
        for segments in self._console.render_lines(_Markdown(source, self._style), pad=False):
            # Checked again, because parsing decodes `%1B` in a link.
            line = Text.assemble(*((printable(part.text), part.style or "") for part in segments))
            line.rstrip()
            yield line


class _Code(CodeBlock):
    """Code with no margin, so that it can be copied."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme=self.theme, word_wrap=True)


class _Table(TableElement):
    """A table that folds a long word instead of cutting it."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            table.show_edge = False
            for column in table.columns:
                column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = {
        **Markdown.elements,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }

    def __init__(self, source: str, style: str) -> None:
        # A link's address is written out, so that it cannot hide behind its text.
        super().__init__("", code_theme="ansi_dark", style=style, hyperlinks=False)
        self.parsed = _PARSER.parse(source)
        for block in self.parsed:
            for token in block.children or ():
                if token.type == "softbreak":  # Models intend their line breaks.
                    token.type = "hardbreak"
