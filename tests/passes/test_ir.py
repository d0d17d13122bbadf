"""The reader, the loop finder and type layout, against networkx and Clang."""

import hashlib
import os
import random
import re
import signal

import networkx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toolchain import ROOT, build_text, run

from scalejudge.analyzer.data.binaries import read_program
from scalejudge.instrument.toolchain import compiler_command, find_mpi
from scalejudge.passes import llvm, summary
from scalejudge.passes.layout import Layouts
from scalejudge.passes.loops import find_loops, immediate_dominators
from scalejudge.passes.structure import FindStructure
from scalejudge.passes.summarize import Summarize, comments_in
from scalejudge.passes.text import parse_call, read_module, split_list

graphs = st.integers(1, 9).flatmap(
    lambda size: st.lists(st.lists(st.integers(1, size), max_size=3), min_size=size + 1, max_size=size + 1)
)


def ir_of(source, language="c", *flags):
    words = ["-O2", "-g", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", "-o-", "-x", language, "-"]
    return run(
        *compiler_command(language), *find_mpi(language).compile_flags, *flags, *words, stdin=source
    ).stdout


def as_networkx(successors):
    graph = networkx.DiGraph(dict(enumerate(successors)))
    return graph.subgraph({0} | networkx.descendants(graph, 0)).copy()


@given(graphs)
def test_dominators_match_networkx(successors):
    assert immediate_dominators(successors) == {
        0: 0,
        **networkx.immediate_dominators(as_networkx(successors), 0),
    }


@given(graphs)
def test_every_cycle_is_in_a_loop_unless_the_graph_is_irreducible(successors):
    forest, graph = find_loops(successors), as_networkx(successors)
    for loop in forest.loops:
        assert networkx.is_strongly_connected(graph.subgraph(loop.blocks))
        assert all(
            source in loop.blocks
            for block in loop.blocks - {loop.header}
            for source in graph.predecessors(block)
        )
        assert loop.parent is None or loop.blocks < forest.loops[loop.parent].blocks
    graph.remove_edges_from((latch, loop.header) for loop in forest.loops for latch in loop.latches)
    assert networkx.is_directed_acyclic_graph(graph) != forest.irreducible


items = st.recursive(
    st.sampled_from(["i32 1", '%"a,(b"', "ptr @x"]),
    lambda inner: st.tuples(st.sampled_from(["()", "[]", "{}", "<>"]), st.lists(inner, max_size=3)).map(
        lambda pair: pair[0][0] + ", ".join(pair[1]) + pair[0][1]
    ),
)


@given(st.lists(items, max_size=4))
def test_lists_split_at_their_own_commas(parts):
    text = ", ".join(parts)
    assert split_list(text + ") #3, !dbg !4") == (parts, len(text))


@pytest.mark.parametrize(
    ("instruction", "callee", "arguments"),
    [
        ('  %3 = tail call noundef i32 (ptr, ...) @"a$b"(ptr dereferenceable(8) %1, i32 2) #1', "a$b", 2),
        ("  invoke void %7(ptr %1) to label %8 unwind label %9", None, 1),
        ('  call range(i32 0, 2) i32 @"\\01renamed"()', "renamed", 0),
    ],
)
def test_calls(instruction, callee, arguments):
    call = parse_call(instruction)
    assert (call.callee, len(call.arguments)) == (callee, arguments)


def test_layout_matches_clang():
    chance, names = (
        random.Random(1),
        ["char", "short", "int", "long", "float", "double", "long double", "void *"],
    )
    source = ""
    for number in range(60):
        fields = "".join(
            f"{chance.choice(names)} f{i}{chance.choice(['', '', '[3]'])};"
            for i in range(chance.randint(1, 5))
        )
        source += (
            f"struct {chance.choice(['', '', '__attribute__((packed))'])} s{number} {{{fields}}} g{number};"
        )
        source += f"long size{number} = sizeof g{number};\n"
        names.append(f"struct s{number}")
    module = read_module(ir_of(source))
    layouts = Layouts(module.types)
    for number in range(60):
        assert layouts[f"%struct.s{number}"].size == int(
            re.search(r"i64 (\d+)", module.globals[f"size{number}"])[1]
        )


def test_the_summary_names_regions_loops_and_mpi_sites():
    text = (ROOT / "apps/nbody.cpp").read_text()
    made = Summarize("nbody.cpp", {}).apply(FindStructure().apply(read_module(ir_of(text, "c++"))))
    functions = {function.name: function for function in summary.decode(summary.encode(made)).functions}
    roles = {
        name: functions[name].role
        for name in ("nbody::Ring::potential", "nbody::attract", "nbody::Ring::block")
    }
    assert roles == {
        "nbody::Ring::potential": "region",
        "nbody::attract": "helper",
        "nbody::Ring::block": "helper",
    }
    assert all(function.role == "library" for name, function in functions.items() if name.startswith("std::"))
    outer, inner = functions["nbody::Ring::potential"].loops
    assert (outer.parent, inner.parent) == (None, 0)
    assert "for (const Body &other" in text.splitlines()[inner.line - 1]
    calls = {
        call.target: call.line for block in functions["nbody::Ring::evaluate"].blocks for call in block.calls
    }
    assert "MPI_Sendrecv_replace" in text.splitlines()[calls["@MPI_Sendrecv_replace"] - 1]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_comments_attach_to_the_code_below_or_beside_them(newline):
    lines = [
        "\ufeff// scalejudge: cost n",
        "",
        "/* other */",
        "#pragma omp for",
        "f(); /* scalejudge: trips 3 */ g();",
    ]
    assert [comment[1:] for comment in comments_in("a.c", newline.join(lines))] == [
        (5, "cost n"),
        (5, "trips 3"),
    ]


@given(st.text(max_size=40))
def test_a_damaged_summary_is_refused(text):
    with pytest.raises(summary.SummaryError):
        summary.decode(f"{summary.MARKER}1:{text}")


@pytest.mark.parametrize("debug", ["-g0", "-gdwarf-4"])
def test_a_summary_says_where_functions_end_and_what_was_compiled(tmp_path, debug):
    (tmp_path / "far.inc").write_text("\n" * 90 + "n++;\n")
    text = 'int f(int n) {\n#include "far.inc"\n  return n;\n}\n\nint main(void) {\n  return f(1);\n}\n'
    (module,) = read_program(build_text(tmp_path, text, debug)).modules
    assert {f.name: (f.line, f.end_line) for f in module.functions} == {"f": (1, 3), "main": (6, 7)}
    assert module.checksums == {str(tmp_path / "program.c"): hashlib.md5(text.encode()).hexdigest()}


def test_a_crash_in_llvm_is_an_error_that_the_wrapper_survives(monkeypatch):
    with pytest.raises(ValueError, match="LLVM cannot read the IR"):
        llvm.promote_to_registers("define nonsense")
    monkeypatch.setattr(llvm, "library", lambda: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(ValueError, match="LLVM crashed"):
        llvm.promote_to_registers("")
