"""The exact rewrites give programs that work past the limit, as the site's compiler builds them."""

import random
import subprocess

import pytest
from sources import PROGRAMS, bound, function_at, nowhere, placed
from toolchain import mpirun, run

from scalejudge.analyzer.suggest import arrays, collectives, fortran, fortran_rewrites, threads, widening
from scalejudge.analyzer.suggest.edits import CandidatePatch, Edit, NoRewriteError


def output_with(candidate, path, *words, ranks=4):
    subprocess.run(["patch", "-sp1"], input=candidate.diff(path.parent), cwd=path.parent, check=True)
    compiler = {".c": "mpicc", ".cpp": "mpicxx"}.get(path.suffix, "mpifort")
    flags = ["-fcheck=bounds"] if compiler == "mpifort" else ["-Wall", "-Werror"]
    run(compiler, *flags, path, "-o", path.with_name("app"), cwd=path.parent)
    return mpirun(path.with_name("app"), *words, ranks=ranks).stdout.strip()


def test_all_that_carries_a_product_is_widened_and_nothing_else(tmp_path):
    path, line = placed(tmp_path, "carried.cpp", "HERE")
    assert (
        output_with(widening.widened([(function_at(path, line), line)], nowhere, nowhere), path, 10**9)
        == "1% of 3000000007"
    )
    assert "int calls = 1;" in path.read_text() and "int cells;" in path.read_text()


def test_a_field_in_a_header_is_followed_into_other_files(tmp_path):
    (tmp_path / "grid.h").write_text(
        "struct grid { int cells, n; };\nvoid size(struct grid *g, int ranks);\n"
    )
    sizing = '#include "grid.h"\nvoid size(struct grid *g, int ranks) { g->cells = g->n * ranks; }\n'
    path, line = placed(tmp_path, "size.c", "void", sizing)
    use = '#include "grid.h"\nint half(struct grid g) { int all = g.cells; return all / 2 > 0; }\n'
    other, _ = placed(tmp_path, "use.c", "half", use)
    own, user = function_at(path, line), function_at(other, 2)
    changes = widening.widened([(own, line)], lambda name: [own.unit, user.unit], nowhere).changes
    assert "long long cells;\nint n;" in changes[tmp_path / "grid.h"][1]
    assert "int half(struct grid g) { long long all" in changes[other][1]


def test_fortran_is_widened_through_a_call(tmp_path):
    path, line = placed(tmp_path, "carried.f90", "HERE")
    file = fortran.File(path)
    candidate = fortran_rewrites.widened(file, [line], nowhere)
    assert output_with(candidate, path, 10**9) == "6000000004"


def test_fortran_that_an_unseen_procedure_gets_is_left_alone(tmp_path):
    text = (PROGRAMS / "carried.f90").read_text().replace("call add", "call elsewhere")
    path, line = placed(tmp_path, "carried.f90", "HERE", text)
    file = fortran.File(path)
    with pytest.raises(NoRewriteError, match="passed to elsewhere"):
        fortran_rewrites.widened(file, [line], nowhere)


@pytest.mark.parametrize("name", ["roots.c", "roots.cpp"])
@pytest.mark.parametrize(
    ("mark", "expr", "limit", "result"), [("LOCAL", "p", 2, "4"), ("GLOBAL", "3*p", 6, "3")]
)
def test_an_array_is_sized_by_the_ranks(tmp_path, name, mark, expr, limit, result):
    path, line = placed(tmp_path, name, mark)
    candidate = arrays.sized(function_at(path, line), bound(line, expr, limit), nowhere)
    assert output_with(candidate, path, mark.lower()) == result


def test_a_length_that_needs_more_than_the_ranks_gets_no_rewrite():
    assert arrays.length_for(bound(1, "2*p + 1", 9), "ranks") == "2 * ranks + 1"
    for expr in ("n*p", "p**2"):
        with pytest.raises(NoRewriteError, match="the length that it needs"):
            arrays.length_for(bound(1, expr, 9), "ranks")


def test_each_loop_of_a_root_becomes_its_collective(tmp_path):
    path, line = placed(tmp_path, "roots.c", "LOOPS")
    assert output_with(collectives.collected(function_at(path, line), nowhere), path, "exchange") == "59"
    assert "MPI_Recv" not in path.read_text() and "MPI_Send" not in path.read_text()


def test_a_loop_that_does_more_than_reduce_follows_a_gather(tmp_path):
    text = (PROGRAMS / "faults.c").read_text().replace("errors += theirs;", "errors += other * (theirs + 1);")
    path, line = placed(
        tmp_path, "faults.c", "int theirs", text.replace("errors;\n}\n", "errors - 6;\n}\n", 1)
    )
    assert output_with(collectives.collected(function_at(path, line), nowhere), path, 5) == ""
    assert "theirs = gathered[other];" in path.read_text() and "MPI_Recv" not in path.read_text()


def test_a_standard_array_in_a_template_becomes_a_vector(tmp_path):
    text = (PROGRAMS / "roots.c").read_text().replace("static int last_of", "template <class T> T last_of")
    text = text.replace("1, counts[MOST] = {0};", "1;\n  std::array<int, MOST> counts{};").replace(
        "counts, 1", "&counts[0], 1"
    )
    path, line = placed(
        tmp_path, "roots.cpp", "LOCAL", "#include <array>\n" + text.replace("? last_of", "? last_of<int>")
    )
    assert (
        output_with(arrays.sized(function_at(path, line), bound(line, "p", 2), nowhere), path, "local") == "4"
    )


def test_fixed_form_gets_an_array_and_a_reduction(tmp_path):
    path, line = placed(tmp_path, "roots.f", "HERE")
    file = fortran.File(path)
    assert (
        output_with(fortran_rewrites.sized(file, file.procedure_at(line), bound(line, "p", 2)), path) == "9"
    )
    file = fortran.File(path)
    candidate = fortran_rewrites.collected(file, file.procedure_at(line), [])
    assert "MPI_Recv" not in candidate.changes[path][1]
    subprocess.run(["patch", "-sp1"], input=candidate.diff(tmp_path), cwd=tmp_path, check=True)
    run("mpifort", "-fallow-argument-mismatch", path, "-o", tmp_path / "app")
    assert mpirun(tmp_path / "app", ranks=4).stdout.strip() == "9"


@pytest.mark.parametrize(
    ("body", "clauses"),
    [
        ("t = x[i]; s += t * t;", "private(t) reduction(+:s)"),
        ("if (x[i] > s) s = x[i];", "reduction(max:s)"),
        ("if (x[i] > 0) s++;", "reduction(+:s)"),
        ("for (j = 0; j < n; j++) x[i] += j;", "private(j)"),
        ("s = x[i];", "lastprivate(s)"),
        ("s += x[i]; x[i] = s;", None),
        ("if (x[i]) t = x[i]; x[i] = t;", None),
        ("s = x[i] - s;", None),
        ("if (x[i]) break;", None),
    ],
)
def test_a_loops_scalars_get_their_clauses(tmp_path, body, clauses):
    loop = f"for (int i = 0; i < n; i++) {{ {body} }}"
    text = f"double f(double *x, int n) {{\nint j; double t, s = 0;\n{loop}\nreturn s; }}"
    path, line = placed(tmp_path, "loop.c", "for (int", text)
    if clauses is None:
        with pytest.raises(NoRewriteError):
            threads.threaded(function_at(path, line), line)
    else:
        after = threads.threaded(function_at(path, line), line).changes[path][1]
        assert after.split("\n")[2] == f"#pragma omp parallel for {clauses}"


@pytest.mark.parametrize("seed", range(20))
def test_a_patch_makes_exactly_the_edited_bytes(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "a file.c"
    pieces = [b"x", b" ", b"\xe9", b"\x0c", b"-- ", "ü".encode(), *[rng.choice([b"\n", b"\r\n"])] * 3]
    path.write_bytes(b"".join(rng.choices(pieces, k=60)))
    at = rng.randrange(60)
    candidate = CandidatePatch.of("", [Edit(path, at, at + rng.randrange(3), "new\nline")])
    subprocess.run(["patch", "-sp1"], input=candidate.diff(tmp_path), cwd=tmp_path, check=True)
    assert path.read_bytes().decode("latin-1") == candidate.changes[path][1]
