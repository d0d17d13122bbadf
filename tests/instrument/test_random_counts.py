"""The counters leave out what follows from other counts. A counter in every block must agree with them."""

import random
import re

import pytest
from toolchain import build, by_path, measure, mpirun, run, wrapper

from scalejudge.instrument.toolchain import find_clang, find_mpi
from scalejudge.passes.loops import find_loops
from scalejudge.passes.text import read_module

FUNCTIONS = 40
START = """
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
long naive, entered;
static unsigned state = 1;
static int pick(int n) { return (state = state * 1103515245u + 12345u) / 65536 % n; }
static int uneven(int x) { if (x % 2) x += pick(2) ? 1 : 2; return x; }
static void (*volatile unknown)(unsigned) = srand;
void two_ways_in(int n) {
  if (pick(2)) goto middle;
  while (n-- > 0) {
    for (int i = 0; i < n; i++) pick(2);
  middle:
    for (int i = 0; i < 2; i++) if (pick(3)) continue; else pick(2);
  }
}
"""


def statements(draw, depth, loops, in_loop, callable_):
    def one():
        kind = draw.randrange(12 if depth < 3 else 6)
        if kind < 6:
            jump = draw.choice(["break;", "continue;", "goto end;", "return;"][0 if in_loop else 2 :])
            call = f"if (!pick(4)) f{draw.randrange(callable_)}(pick(4));" if callable_ else ""
            return [
                "n = uneven(n) % 5;",
                f"if (!pick(5)) {jump}",
                call,
                "unknown(1);" * (not draw.randrange(4)),
                "assert(n < 9);",
                "",
            ][kind]
        if kind < 8:
            arms = [statements(draw, depth + 1, loops, in_loop, callable_) for _ in range(2)]
            if kind == 6:
                return f"if (pick(2) & (n > 0)) {{ {arms[0]} }} else {{ {arms[1]} }}"
            return f"switch (pick(3)) {{ case 0: {{ {arms[0]} }} case 1: {{ {arms[1]} }} }}"
        loops.append(number := len(loops))
        body, i = statements(draw, depth + 1, loops, True, callable_), f"i{number}"
        return [
            f"for (int {i} = 0; {i} < {draw.randrange(4)}; {i}++) {{ {body} }}",
            f"for (long {i} = pick(3) - 1; {i} <= n; {i}++) {{ {body} }}",
            f"{{ int {i} = n; while ({i}-- > 0) {{ {body} }} }}",
            f"{{ int {i} = 0; do {{ {body} }} while (++{i} < n); }}",
        ][kind - 8]

    return " ".join(one() for _ in range(draw.randint(1, 3)))


def program(seed):
    draw = random.Random(seed)
    bodies = [
        f"void f{n}(int n) {{ {statements(draw, 0, [], False, min(n, 6))} end:; }}" for n in range(FUNCTIONS)
    ]
    calls = " ".join(f"f{n}(i % 5);" for n in range(FUNCTIONS))
    main = f'for (int i = 0; i < 30; i++) {{ {calls} two_ways_in(i); }} printf("%ld %ld", naive, entered);'
    return "\n".join([START, *bodies, f"int main(void) {{ MPI_Init(0, 0); {main} MPI_Finalize(); }}"])


def with_a_counter_at_every_loop(ir, pointer):
    module, lines = read_module(ir), []
    for item in module.items:
        if isinstance(item, str):
            lines.append(item)
            continue
        for loop in find_loops(item.successors).loops:
            sources, name = item.predecessors[loop.header], f"%entered.{loop.header}"
            edges = ", ".join(f"[ {int(s not in loop.blocks)}, %{item.blocks[s].label} ]" for s in sources)
            item.blocks[loop.header].instructions[:0] = [
                f"  {name} = phi i64 {edges}",
                f"  {name}.old = atomicrmw add {pointer} @entered, i64 {name} monotonic",
            ]
        texts = (text for block in item.blocks for text in (block.heading, *block.instructions) if text)
        lines += [item.heading, *texts, "}"]
    return "\n".join(lines)


def with_a_counter_in_every_block(ir):
    add = "  %naive.{} = atomicrmw add {} @naive, i64 1 monotonic\n"
    pointer, numbers = "ptr" if " ptr " in ir else "i64*", iter(range(len(ir)))
    with_loops = with_a_counter_at_every_loop(ir, pointer)
    opening = r"(?m)^(define .*\n(?:entry:\n)?|[\w.]+:.*\n(?:  \S+ = phi .*\n)*)"
    return re.sub(opening, lambda found: found[0] + add.format(next(numbers), pointer), with_loops)


@pytest.mark.parametrize(("seed", "level"), [(1, "-O0"), (2, "-O2"), (3, "-O3")])
def test_the_blocks_and_loops_of_a_random_program(tmp_path, seed, level):
    source, ir, mpi = tmp_path / "random.c", tmp_path / "naive.ll", find_mpi("c")
    source.write_text(program(seed))
    unoptimised = ["-w", "-g", level, "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm"]
    text = run(find_clang(), *unoptimised, *mpi.compile_flags, source, "-o", "-").stdout
    ir.write_text(with_a_counter_in_every_block(text))
    run(wrapper(source), ir, "-o", tmp_path / "naive")
    experiment = measure(build(source, tmp_path / "counted", level, "-w"))
    blocks, entries = map(int, mpirun(tmp_path / "naive").stdout.split())
    assert sum(by_path(experiment, "blocks").values()) == blocks > 10_000
    assert sum(loop.entries[0] for loop in experiment.loops) == entries > 1000
