"""Small functions for a model to write, in plain C, with OpenMP and with MPI, each with a check."""

from __future__ import annotations

import re
import tomllib
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.data.parameters import RANKS, THREADS
from scalejudge.analyzer.llm.prompts import reaches_out
from scalejudge.analyzer.support.mpirun import Mpirun
from scalejudge.analyzer.support.processes import execute, with_wrappers

_BUILD_SECONDS, _RUN_SECONDS, _PASSED = 60, 10, "all checks held"
_NEEDS = {"sequential": "", "openmp": r"pragma\s+omp", "mpi": r"MPI_"}
_PROGRAM = """#include <math.h>
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
{function}
enum {{ N = 3000 }};
int main(void) {{
  static double x[N], y[N], z[N];
  int rank = 0, ranks = 1, ok = 1;
  if ({is_mpi}) {{
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  }}
  for (int i = 0; i < N; i++) x[i] = i % 7 - 2 + rank, y[i] = i % 5 + 1, z[i] = -99;
#define EACH(n, holds) for (int i = 0; i < (n); i++) ok &= (holds)
  {check}
  if ({is_mpi}) {{
    MPI_Allreduce(MPI_IN_PLACE, &ok, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    MPI_Finalize();
  }}
  if (ok) puts("{passed}");
  return 0;
}}
"""


@dataclass(frozen=True)
class Exercise:
    kind: str
    task: str
    signature: str
    check: str

    @property
    def opening(self) -> str:
        """What the model goes on from."""
        return f"/* {self.task} */\n{self.signature} {{\n"

    def passes(self, continuation: str, folder: Path) -> bool:
        body = body_in(continuation)
        if body is None or reaches_out(body) or not re.search(_NEEDS[self.kind], body):
            return False
        source, binary, log, is_mpi = (
            folder / "exercise.c",
            folder / "exercise",
            folder / "log",
            self.kind == "mpi",
        )
        text = _PROGRAM.format(
            function=self.opening + body, check=self.check, is_mpi=int(is_mpi), passed=_PASSED
        )
        source.write_text(text)
        build = ["scalejudge-mpicc", "-O1", "-fopenmp", str(source), "-o", str(binary), "-lm"]
        if execute(build, with_wrappers(), log, _BUILD_SECONDS, folder):
            return False
        job, variables = Job({RANKS: 3, THREADS: 1}, 1, (str(binary),)), {"SCALEJUDGE_DIR": str(folder)}
        if is_mpi:
            failure = Mpirun.find().run(job, variables, log, _RUN_SECONDS, folder)
        else:
            failure = execute(job.command, {**variables, "OMP_NUM_THREADS": "4"}, log, _RUN_SECONDS, folder)
        with open(log, "rb") as output:
            return not failure and _PASSED.encode() in output.read(1 << 20)


def body_in(continuation: str) -> str | None:
    """Up to the brace that closes the function."""
    depth = 1
    for at, character in enumerate(continuation):
        if (depth := depth + (character == "{") - (character == "}")) == 0:
            return continuation[: at + 1]
    return None


def exercises() -> list[Exercise]:
    listed = tomllib.loads(resources.files(__package__).joinpath("exercises.toml").read_text())
    return [Exercise(kind, *each) for kind, own in listed.items() for each in own]
