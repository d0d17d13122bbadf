"""A program for campaigns to run, and what it leaves behind."""

# It logs each start, and misbehaves at the sizes for which a file tells it to.
PROGRAM = """
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static int told(const char *what, int n) {
  char name[32];
  sprintf(name, "%s%d", what, n);
  return !access(name, F_OK);
}
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = atoi(argv[1]);
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  FILE *log = fopen(rank ? "/dev/null" : "starts", "a");
  fprintf(log, "%d %d\\n", n, getpid());
  fclose(log);
  log = fopen(rank ? "/dev/null" : "arguments", "w");
  for (int i = 2; i < argc; i++) fprintf(log, "%s%c", argv[i], 0);
  fclose(log);
  while (told("hang", n)) sleep(1);
  for (int i = 0; i < n; i++) MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return told("fail", n);
}
"""
AWKWARD = [
    "a b;$(touch x)",
    "`touch x`",
    "it's",
    '"',
    "*",
    "",
    "two\nlines",
    "#SBATCH -t 1",
    "%j \\",
    "--cfg=a:b",
    "é",
]


def arguments(folder):
    return (folder / "arguments").read_text().split("\0")[:-1]


def profiles(folder):
    return sorted(path.stem for path in (folder / "runs").glob("*.sjprofile"))


def starts(folder):
    path = folder / "starts"
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []
