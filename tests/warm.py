"""Runs the command in a fork of a process that has imported it.

Most short commands take less than that import.
"""

import atexit
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *(f"scalejudge.analyzer.{name}" for name in ("cli.main", "campaign.rounds", "expectation.analysis")),
        *(
            "scalejudge.analyzer.prediction.predicting",
            "scalejudge.analyzer.report.terminal",
            "scipy.special",
        ),
    ]
)


def _main(words, cwd, variables, folder):
    from scalejudge.analyzer.cli.main import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir = None
    for descriptor, flags in enumerate((os.O_RDONLY, os.O_WRONLY | os.O_APPEND, os.O_WRONLY | os.O_APPEND)):
        os.dup2(os.open(Path(folder, str(descriptor)), flags | os.O_CREAT), descriptor)
    sys.stdin = sys.__stdin__ = os.fdopen(0, closefd=False)
    try:
        sys.exit(main(words))
    finally:
        atexit._run_exitfuncs()  # a fork would skip them


def scalejudge(words, cwd, timeout):
    with tempfile.TemporaryDirectory() as folder:
        process = _CONTEXT.Process(target=_main, args=(words, cwd or os.getcwd(), dict(os.environ), folder))
        process.start()
        try:
            process.join(timeout)
        finally:
            process.kill()
        assert process.exitcode is not None, f"scalejudge {words} did not end"
        output, errors = (Path(folder, name).read_text() for name in "12")
        return subprocess.CompletedProcess(words, process.exitcode, output, errors)
