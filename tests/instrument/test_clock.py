"""The logical clock, against a replay of the same random schedule in Python."""

import random

import pytest
from toolchain import build_text, measure, use_mpi

RANKS, UNIT = 5, 20000
# Each line of the schedule is: what, a rank, another. All ranks go through it in order, so none deadlocks.
PLAYER = r"""
#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv) {
  int rank, one, other, value = 0, in;
  volatile int sink = 0;
  char what;
  MPI_Comm copy, world = MPI_COMM_WORLD;
  MPI_Request request;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(world, &rank);
  MPI_Comm_dup(world, &copy);
  FILE *schedule = fopen(argv[1], "r");
  for (int tag = 0; fscanf(schedule, " %c %d %d", &what, &one, &other) == 3; tag++) {
    if (what == 'w' && rank == one) for (int i = 0; i < other; i++) sink++;
    if (what == 'm' && rank == one) MPI_Send(&value, 1, MPI_INT, other, 0, tag % 2 ? copy : world);
    if (what == 'm' && rank == other)
      MPI_Recv(&in, 1, MPI_INT, one, 0, tag % 2 ? copy : world, MPI_STATUS_IGNORE);
    if (what == 'p' && rank == one) MPI_Send(&value, 1, MPI_INT, other, 1 + tag, copy);
    if (what == 'p' && rank == other) {
      MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, 1 + tag, copy, &request);
      for (int is_done = 0; !is_done;) MPI_Testall(1, &request, &is_done, MPI_STATUSES_IGNORE);
    }
    if (what == 'a') MPI_Allreduce(&value, &in, 1, MPI_INT, MPI_SUM, copy);
    if (what == 'b') MPI_Bcast(&value, 1, MPI_INT, one, world);
    if (what == 'r') MPI_Reduce(&value, &in, 1, MPI_INT, MPI_SUM, one, world);
    if (what == 's') MPI_Scan(&value, &in, 1, MPI_INT, MPI_SUM, world);
  }
  MPI_Finalize();
}
"""


def schedule(seed):
    chance = random.Random(seed)
    for what in chance.choices("wmpabrs", (8, 6, 4, 1, 1, 1, 1), k=120):
        one, other = chance.sample(range(RANKS), 2)
        yield what, one, UNIT * chance.randint(1, 9) if what == "w" else other


def longest_path(steps, trip, message):
    now = [0] * RANKS
    for what, one, other in steps:
        if what == "w":
            now[one] += trip * other
        elif what in "mp":
            now[other] = max(now[other], now[one] + message)
        else:
            now = {
                "a": [max(now)] * RANKS,
                "b": [max(own, now[one]) for own in now],
                "r": [max(now) if rank == one else now[rank] for rank in range(RANKS)],
                "s": [max(now[: rank + 1]) for rank in range(RANKS)],
            }[what]
    return max(now)


def played(player, steps, clock="on"):
    path = player.with_name("schedule")
    path.write_text("".join(f"{what} {one} {other}\n" for what, one, other in steps))
    (run,) = measure(player, path, ranks=RANKS, env={"SCALEJUDGE_CLOCK": clock}).runs
    return run


@pytest.mark.parametrize("mpi", ["default", "mpich"])
def test_the_path_is_the_longest_through_a_random_schedule(mpi, tmp_path, monkeypatch):
    use_mpi(monkeypatch, mpi)
    player = build_text(tmp_path, PLAYER, "-O2")
    trip = played(player, [("w", 0, 1000 * UNIT)]).path.lengths["blocks"].path / (1000 * UNIT)
    for seed in range(3):
        steps = list(schedule(seed))
        path = played(player, steps).path
        assert path.unmatched == 0
        assert path.lengths["blocks"].path == pytest.approx(longest_path(steps, trip, 0), rel=0.002)
        named = [step for step in steps if step[0] != "p"]  # an answer to a wildcard has a rule of its own
        assert played(player, named).path.lengths["hops"].path == longest_path(named, 0, 1)


@pytest.fixture(scope="module")
def player(tmp_path_factory):
    return build_text(tmp_path_factory.mktemp("player"), PLAYER, "-O2")


def test_it_repeats_exactly_however_long_the_polls_spin(player):
    steps = list(schedule(7))
    first, *others = (played(player, steps).path for _ in range(3))
    assert others == [first] * 2


def test_it_is_off_unless_asked_for(player):
    run = played(player, schedule(1), clock="")
    assert run.path is None and run.path_failure is None


def test_past_its_limit_it_says_how_much_it_covers(player):
    steps = [step for _ in range(100) for step in (("w", 0, UNIT), ("a", 0, 0), ("w", 1, UNIT), ("a", 0, 0))]
    whole, cut = (played(player, steps, clock).path for clock in ("on", str(100 * RANKS)))
    assert (whole.covered, cut.covered) == (1, pytest.approx(0.25, abs=0.01))
    assert cut.lengths["blocks"].path == pytest.approx(whole.lengths["blocks"].path, rel=0.03)


def test_calls_from_several_threads_give_a_reason_and_no_path(tmp_path):
    source = """
    #include <mpi.h>
    #include <pthread.h>
    void *meet(void *unused) { MPI_Barrier(MPI_COMM_WORLD); return unused; }
    int main(int argc, char **argv) {
      int level;
      pthread_t thread;
      MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
      pthread_create(&thread, 0, meet, 0);
      pthread_join(thread, 0);
      meet(0);
      MPI_Finalize();
    }"""
    (run,) = measure(build_text(tmp_path, source, "-O2"), ranks=2, env={"SCALEJUDGE_CLOCK": "on"}).runs
    assert run.path is None and run.path_failure == "several threads of a rank call MPI"
