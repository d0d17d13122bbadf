"""Lines are picked from source as its authors write it."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scalejudge.analyzer.judge.excerpts import FileLine, LoopExcerpts, assigns


def excerpts(text):
    lines, function = ["", *text.split("\n")], SimpleNamespace(line=1)
    return LoopExcerpts(SimpleNamespace(lines=lambda file: lines, function_at=lambda file, number: function))


@pytest.mark.parametrize(
    ("file", "text", "header"),
    [
        ("a.c", "for (i = 0; i < f(n); i++) x[i] = 0; // clear", "for (i = 0; i < f(n); i++)"),
        ("a.c", "#pragma omp parallel for\nfor (i = 0;\n     i < n; i++) {", "for (i = 0; i < n; i++)"),
        ("a.cpp", "PARALLEL_LOOP(x)\nfor (auto &c : cells) {", "for (auto &c : cells)"),
        ("a.f90", "!$OMP DO\nDO k = y_min, &\n  & y_max ! rows", "DO k = y_min, y_max"),
    ],
)
def test_a_loop_is_asked_about_by_its_whole_header(file, text, header):
    found = excerpts(text)
    assert found.header(found.loop(FileLine(file, 1))) == header


def test_fortran_s_bare_do_is_found_from_its_first_statement():
    found = excerpts("steps: DO\n  ! the clock\n  t = timer()\nEND DO steps")
    assert found.header(found.loop(FileLine("a.f90", 3))) == "steps: DO"


@pytest.mark.parametrize(
    ("code", "is_assigned"),
    [
        ("a->n[i] += 2;", True),
        ("++a.n;", True),
        ("N(1) = 3", True),
        ("x[n] = 1;", False),
        ("if (n == 1)", False),
    ],
)
def test_only_the_left_of_an_assignment_is_written(code, is_assigned):
    assert assigns(code, "n") == is_assigned


def test_a_declaration_gets_its_own_comment_and_not_its_neighbour_s():
    found = excerpts("// rows here\nint rows;\nint ghosts;\n      // from others\nint peers;")
    comments = [
        [line.number for line in found.comment_of_declaration(FileLine("a.h", at))] for at in (2, 3, 5)
    ]
    assert comments == [[1], [4], []]


PIECES = [
    "for (",
    "do",
    "while (1)",
    ")",
    "{",
    "}",
    ";",
    "&",
    "break;",
    "/*",
    "// a note",
    "!",
    " ",
    "\n",
    "x",
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=40), st.sampled_from(["a.c", "a.f90"]), st.integers(0, 9))
def test_only_lines_of_the_file_are_picked_and_on_the_right_side_of_the_loop(pieces, file, number):
    text = "".join(pieces)
    found, count = excerpts(text), text.count("\n") + 1
    loop = found.loop(FileLine(file, min(number, count)))
    assert all(0 < line.number < loop.number for line in (*found.around(loop), *found.comment_above(loop)))
    assert all(loop.number < line.number <= count for line in found.body(loop))
    assert "\n" not in found.header(loop)
