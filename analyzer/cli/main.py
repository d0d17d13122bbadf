"""The `scalejudge` command: picks a subcommand, and turns failures into exit statuses."""

from __future__ import annotations

import argparse
import errno
import os
import sys
import traceback
from collections.abc import Sequence
from typing import Any

from scalejudge.analyzer.cli import (
    analyze,
    ask,
    batch,
    calibrate,
    check,
    demo,
    diff,
    doctor,
    expect,
    export,
    io,
    judge,
    plan,
    run,
    study,
    suggest,
    transfer,
    vet,
)
from scalejudge.analyzer.support import settings
from scalejudge.analyzer.support.errors import InputError

COMMANDS = (
    study,
    check,
    run,
    analyze,
    expect,
    suggest,
    plan,
    calibrate,
    batch,
    diff,
    transfer,
    vet,
    io,
    ask,
    judge,
    export,
    demo,
    doctor,
)
_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)
DESCRIPTION = """Finds what will stop an MPI code from scaling.

  1. build with scalejudge-mpicc, -mpicxx or -mpifort in place of your MPI's own
  2. scalejudge study --param n=100..800 --at p=100000 -o runs -- ./app {n}

`scalejudge demo` does both on an example. The other commands are optional."""


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"scalejudge {version('scalejudge')}")
        parser.exit()


class _Parser(argparse.ArgumentParser):
    """The subcommands' parsers are of this class too."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Store)


class _Store(argparse.Action):
    """A list that is given twice holds both. To keep only the second could open a gate."""

    def __call__(
        self, parser: object, namespace: argparse.Namespace, values: Any, option_string: object = None
    ) -> None:
        earlier = getattr(namespace, self.dest, None)
        if earlier and self.metavar in ("LIST", "POINT"):
            values = f"{earlier},{values}"
        setattr(namespace, self.dest, values)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="scalejudge", description=DESCRIPTION, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.add_parser(subparsers)
    return parser


def _parse(words: Sequence[str] | None) -> argparse.Namespace:
    """argparse takes a list of words only in one piece. A command names its own in `trailing`."""
    parser = build_parser()
    arguments, rest = parser.parse_known_args(words)
    if rest and (not hasattr(arguments, "trailing") or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        setattr(arguments, arguments.trailing, getattr(arguments, arguments.trailing) + rest)
    return arguments


def main(words: Sequence[str] | None = None) -> int:
    try:
        arguments = _parse(words)
        settings.check()
        status: int = arguments.handler(arguments)
        sys.stdout.flush()
    except InputError as error:
        print(f"scalejudge: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("scalejudge: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader, such as head, has seen enough; keep Python from flushing to it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _CANNOT_WRITE:
            print(f"scalejudge: error: {error.filename or 'cannot write'}: {error.strerror}", file=sys.stderr)
            return 2
        traceback.print_exc()
        print("scalejudge: internal error; please report it with the lines above", file=sys.stderr)
        return 3
    return status
