"""scalejudge demo"""

from __future__ import annotations

import argparse
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any, NamedTuple

from scalejudge.analyzer.cli.doctor import compile_with_wrapper
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import output_folder


class _App(NamedTuple):
    source: str
    sizes: str
    target: str


class _Unchosen(str):
    """The default, as against the same name on the command line."""


APPS = {
    "cg": _App("cg.c", "2000..16000", "p=100000"),
    "stencil": _App("stencil.c", "16..40", "p=100000"),
    "nbody": _App("nbody.cpp", "512..1536", "p=4096,n=1000000"),
    "samplesort": _App("samplesort.c", "2000..16000", "p=4096,n=1000000"),
    "smooth": _App("smooth.c", "2000..16000", "p=100000"),
}
_RANKS, _MINUTES = "1..216", "2"
_MINUTES_WITH_A_MODEL = "15"  # on two cores an answer takes minutes; a study that is settled ends sooner


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "demo",
        help="build, run and judge a program with a planted fault",
        description="Builds a small MPI program and studies it, printing each command.",
    )
    parser.add_argument(
        "app",
        nargs="?",
        choices=APPS,
        default=_Unchosen("cg"),
        help="the program (default cg; with --llm, smooth)",
    )
    parser.add_argument(
        "--llm", metavar="local|URL", help="ask a language model what the loops are meant to count"
    )
    parser.add_argument("--healthy", action="store_true", help="leave the fault out")
    parser.add_argument(
        "-o",
        "--output",
        type=output_folder,
        default=Path("scalejudge-demo"),
        metavar="DIR",
        help="where the source, profiles and report go (default scalejudge-demo)",
    )
    parser.add_argument("--json", metavar="FILE", help="also write the report as JSON; - is standard output")
    parser.set_defaults(handler=_demo)


def _announce(*words: str) -> None:
    print(f"$ {shlex.join(words)}", file=sys.stderr, flush=True)


def _demo(arguments: argparse.Namespace) -> int:
    from importlib.resources import files

    from scalejudge.analyzer.cli.main import main

    name = "smooth" if arguments.llm and isinstance(arguments.app, _Unchosen) else arguments.app
    app = APPS[name]
    folder = arguments.output / (name + ("-healthy" if arguments.healthy else ""))
    source, binary, runs = folder / app.source, folder / name, folder / "runs"
    text = (files("scalejudge.apps") / app.source).read_bytes()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        source.write_bytes(text)
    except OSError as error:
        raise InputError(f"{folder}: cannot write there: {error.strerror}; choose a folder with -o") from None
    if (runs / "campaign.json").exists():
        shutil.rmtree(runs)  # an earlier demo's, perhaps of another build

    is_c = source.suffix == ".c"
    flags = ["-O2", *([] if arguments.healthy else ["-DPLANT_FAULT"]), str(source), "-o", str(binary), "-lm"]
    _announce("scalejudge-mpicc" if is_c else "scalejudge-mpicxx", *flags)
    compile_with_wrapper("c" if is_c else "c++", *flags)
    outputs = ["--html", str(folder / "report.html"), *(["--json", arguments.json] if arguments.json else [])]
    words = ["study", "--param", f"p={_RANKS}", "--param", f"n={app.sizes}", "--at", app.target]
    words += (
        ["--llm", arguments.llm, "--minutes", _MINUTES_WITH_A_MODEL]
        if arguments.llm
        else ["--minutes", _MINUTES]
    )
    words += [*outputs, "-o", str(runs), "--", str(binary), "{n}"]
    _announce("scalejudge", *words)
    return main(words)
