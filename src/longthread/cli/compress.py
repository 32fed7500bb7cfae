"""`longthread compress`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from longthread.cli.console import (
    STANDARD_STREAM,
    errors_as_one_line,
    read_conversation,
    write_output,
)
from longthread.cli.options import FormatOption, budget_option
from longthread.errors import ConfigError, LongthreadError
from longthread.text import printable
from longthread.validation import Ratio, check_value

if TYPE_CHECKING:
    from longthread.compression.compress import CompressedResult, Removal
    from longthread.wire.saved import Saved


def compress(
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="FILE",
            help="A JSON array, a request body or JSON Lines. By default standard input.",
        ),
    ] = None,
    input: Annotated[
        str | None, typer.Option("--input", "-i", metavar="FILE", help="The same as FILE.")
    ] = None,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Where to write.")
    ] = STANDARD_STREAM,
    ratio: Annotated[
        float | None,
        typer.Option(
            "--ratio",
            "-r",
            metavar="SHARE",
            help="The share of the tokens to keep: 0.3, or with --budget all that fit.",
        ),
    ] = None,
    budget: Annotated[int | None, budget_option("A hard limit on the messages.")] = None,
    format: Annotated[
        Literal["full", "compact", "messages"],
        typer.Option(
            "--format",
            "-f",
            help="full: a transcript, with statistics on standard error. compact: the transcript "
            "alone. messages: the format of the input.",
        ),
    ] = "full",
    stats_only: Annotated[
        bool, typer.Option("--stats-only", "-s", help="Write only the statistics.")
    ] = False,
    json: Annotated[
        bool, typer.Option("--json", "-j", help="Write the whole result as JSON.")
    ] = False,
    min_confidence: Annotated[
        float,
        typer.Option(min=0, max=1, metavar="SHARE", help="Fail if the confidence is below this."),
    ] = 0,
    no_dedup: Annotated[bool, typer.Option("--no-dedup", help="Keep duplicates.")] = False,
    no_summarize: Annotated[
        bool, typer.Option("--no-summarize", help="Do not shorten long messages.")
    ] = False,
    source_format: FormatOption = None,
) -> None:
    """Shrink a saved conversation."""
    from msgspec import to_builtins

    from longthread.compression import compress as library
    from longthread.wire.saved import json_text

    with errors_as_one_line():
        if file and input:
            raise ConfigError("give FILE or --input, not both")
        if format != "full" and (json or stats_only):
            raise ConfigError(f"--format {format} does not go with --json or --stats-only")
        check_value("--ratio", ratio, Ratio | None)
        source = file or input or STANDARD_STREAM
        saved = read_conversation(source, source_format)
        result = library.compress(
            [message for _, message in saved.messages],
            ratio,
            max_tokens=budget,
            dedup=not no_dedup,
            summarize_long=not no_summarize,
            format=saved.format,
        )
        if result.confidence < min_confidence:
            raise LongthreadError(
                f"the confidence is {_floor(result.confidence, 3):.3f}, below {min_confidence:g}, "
                "so nothing was written; raise --ratio or --budget"
            )
        if json:
            fields = to_builtins(_with_file_indexes(result, saved))
            if stats_only:
                del fields["messages"], fields["compressed"]
            text = json_text(fields)
        elif stats_only:
            text = _statistics(result)
        elif format == "messages":
            text = saved.write(result.messages)
        else:
            text = printable(result.compressed) + "\n"
        write_output(text, output, source=source)
        if format == "full" and not (json or stats_only):
            typer.echo(_statistics(result), err=True, nl=False)


def _with_file_indexes(result: CompressedResult, saved: Saved) -> CompressedResult:
    """One of a file's messages may be read as several, and `system` is not among them."""
    from msgspec.structs import replace

    def placed(removals: list[Removal]) -> list[Removal]:
        return [replace(r, index=saved.messages[r.index][0]) for r in removals]

    return replace(
        result,
        dropped_summary=placed(result.dropped_summary),
        shortened_summary=placed(result.shortened_summary),
    )


def _statistics(result: CompressedResult) -> str:
    def counted(names: Iterable[str]) -> str:
        return ", ".join(f"{n:,} {name}" for name, n in Counter(names).most_common()) or "none"

    rows = {
        "Tokens": f"{result.original_tokens:,} to {result.compressed_tokens:,} "
        f"({result.compression_ratio:.0%} removed)",
        "Messages": f"{result.messages_original:,} to {result.messages_kept:,}",
        "Kept": counted(Counter(result.preserved_categories).elements()),
        "Shortened": counted(removal.reason for removal in result.shortened_summary),
        "Dropped": counted(removal.reason for removal in result.dropped_summary),
        "Confidence": f"{_floor(result.confidence, 2):.0%}",
    }
    return "".join(f"{name:<12}{value}\n" for name, value in rows.items())


def _floor(share: float, digits: int) -> float:
    """Rounding up would show a loss as 100%."""
    return math.floor(share * 10.0**digits) / 10.0**digits
