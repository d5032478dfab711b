"""Tables that read well in a terminal and can be pasted into the docs."""

from collections.abc import Sequence


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_markdown(lines: Sequence[Sequence[str]]) -> None:
    """The first line is the head, and the first column the titles."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for title, *cells in [lines[0], ["-" * width for width in widths], *lines[1:]]:
        print("|", " | ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]), "|")
