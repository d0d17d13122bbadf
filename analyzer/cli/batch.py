"""scalejudge batch"""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from scalejudge.analyzer.cli.launching import interrupt_on_requests_to_end
from scalejudge.analyzer.cli.output import add_ci_arguments, check_outputs
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import output_folder, write_text


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "batch",
        help="build, run and judge many experiments from one file",
        description="Gives each [[experiment]] of a TOML file a report, and joins them in an index page.",
    )
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="paths in it are relative to it")
    add(
        "-o",
        "--output",
        type=output_folder,
        required=True,
        metavar="DIR",
        help="where index.html and the reports go",
    )
    add("-j", "--jobs", type=int, metavar="N", help="builds or analyses at once (default: one a core)")
    add("--only", action="append", default=[], metavar="NAME", help="leave the other experiments out")
    add("--no-source", action="store_true", help="quote no source code in the pages")
    add_ci_arguments(parser)
    parser.set_defaults(handler=_batch)


def _batch(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer.batch import index
    from scalejudge.analyzer.batch.manifest import read_manifest
    from scalejudge.analyzer.batch.stages import Batch
    from scalejudge.analyzer.report import sarif
    from scalejudge.analyzer.report.gates import parse_gates
    from scalejudge.analyzer.support.phrases import nearby, printable

    check_outputs(arguments, [str(arguments.file)])
    if arguments.jobs is not None and arguments.jobs < 1:
        raise InputError(f"--jobs must be at least 1, not {arguments.jobs}")
    fail_on = None if arguments.fail_on is None else parse_gates(arguments.fail_on)
    entries = read_manifest(arguments.file)
    if unknown := set(arguments.only) - {entry.name for entry in entries}:
        raise InputError(f"--only {min(unknown)}: {arguments.file} has {', '.join(e.name for e in entries)}")
    entries = [entry for entry in entries if entry.name in arguments.only or not arguments.only]

    def tell(line: str) -> None:
        sys.stderr.write(printable(nearby(line)) + "\n")

    interrupt_on_requests_to_end()
    jobs = arguments.jobs or len(os.sched_getaffinity(0))
    outcomes = Batch(arguments.output, jobs, fail_on, not arguments.no_source, tell).run(entries)
    write_text(page := str(arguments.output / "index.html"), index.page(outcomes))
    if arguments.markdown:
        write_text(arguments.markdown, index.as_markdown(outcomes))
    if arguments.junit:
        write_text(arguments.junit, index.as_junit(outcomes))
    if arguments.sarif:
        write_text(arguments.sarif, sarif.render([each.sarif_run for each in outcomes if each.sarif_run]))
    tell(f"{index.tally(outcomes)} See {page}")
    if any(outcome.fault for outcome in outcomes):
        return 3
    return 1 if any(outcome.tripped for outcome in outcomes) else 0
