"""What all reports in a terminal share. Every name goes through `Text`, so none is read as markup."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.table import Table
from rich.text import Text

from scalejudge.analyzer.support import phrases

_PIPED_WIDTH = 120


def plain(content: str, style: str = "") -> Text:
    return Text(phrases.printable(phrases.nearby(content)), style=style)


@contextmanager
def printing() -> Iterator[Console]:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, _PIPED_WIDTH)
    with console.capture() as captured:
        yield console
    text = "".join(line.rstrip(" ") + "\n" for line in captured.get().splitlines())
    sys.stdout.write(text.encode(console.encoding, errors="replace").decode(console.encoding))


def labelled(rows: list[tuple[str, str]], indent: int = 0) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for name, content in rows:
        if content:
            grid.add_row(plain(" " * indent + name, "dim"), plain(content))
    return grid
