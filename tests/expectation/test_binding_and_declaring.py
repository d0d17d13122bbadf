"""--bind, declarations, holes and --explain, and how runs check a binding."""

import json

import pytest
from toolchain import build, build_text, expectations, run, scalejudge, wrapper

from scalejudge.analyzer.support.errors import InputError

PROGRAM = """#include <mpi.h>
#include <stdlib.h>
static volatile long work; int ffs(int);
static int length[4096];
void square(int edge) { for (int i = 0; i < edge; i++) for (int j = 0; j < edge; j++) work++; }
void rows(int count) {
  for (int row = 0; row < count; row++)
    for (int entry = 0; entry < length[row]; entry++) work++;
}
void ring(int size) { for (int i = 0; i < size; i++) work++; }
void step(int edge, int steps) {
  for (int t = 0; t < steps; t++) square(edge), rows(edge);
}
int main(int argc, char **argv) {
  int size;
  MPI_Init(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int steps = atoi(argv[argc - 1]);
  struct { int edge; } grid = {0};
  for (int word = 1; word < argc - 1; word++) grid.edge = atoi(argv[word]);
  for (int i = 0; i < 4096; i++) length[i] = 1 + ffs(rand());
  for (int i = 0; i < 2; i++) ring(size);
  step(grid.edge, steps);
  return MPI_Finalize();
}
"""
BOTH = ("n=grid.edge", "t=steps")


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return build_text(tmp_path_factory.mktemp("bound"), PROGRAM, "-O1")


@pytest.fixture
def declare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda text, encoding="utf-8": (tmp_path / "scalejudge.toml").write_text(text, encoding=encoding)


def report(*words, **options):
    document = json.loads(scalejudge(*words, "--json", "-", **options).stdout)
    return document, {"/".join(region["callpath"][1:]): region["expected"] for region in document["regions"]}


def test_a_hole_keeps_what_is_known_around_it(binary):
    document, found = report("expect", binary, "--bind", "n=grid.edge")
    assert (found["step/square"]["expr"], found["step/square"]["per_visit"]) == (None, "n**2")
    assert "program.c:12" in found["step/square"]["reason"] and "`steps`" in found["step/square"]["reason"]
    assert [hole["name"] for hole in document["holes"]][:2] == ["program.c:12", "program.c:8"]
    assert all(region["verdict"] is None and region["prediction"] is None for region in document["regions"])


def test_which_parameters_matter_and_interact(binary):
    found = expectations(binary, *BOTH)
    square, ring, rows = found["step/square"], found["ring"], found["step/rows"]
    assert (square.expr, square.affected_by, square.interactions) == ("n**2*t", ("n", "t"), (("n", "t"),))
    assert (ring.affected_by, ring.interactions) == (("p",), ())
    assert rows.affected_by is None


def test_a_name_that_binds_to_nothing_gets_suggestions(binary):
    with pytest.raises(InputError, match=r"one of: grid\.edge, steps"):
        expectations(binary, "edge")
    assert "steps" in report("expect", binary)[0]["warnings"][0]


def test_an_ambiguous_name_lists_its_candidates(binary):
    done = scalejudge("expect", binary, "--bind", "n=i", check=False)
    assert done.returncode == 2 and "n=main:i@21" in done.stderr and "n=main:i@22" in done.stderr


def test_a_variable_that_holds_the_rank_count_is_not_bound(binary):
    document, found = report("expect", binary, "--bind", "size")
    assert found["ring"]["expr"] == "p" and "number of ranks" in document["warnings"][0]


def test_a_size_that_is_compiled_in(tmp_path):
    text = (
        "void f(int m) { for (volatile int i = 0; i < m * m; i++) {} }\nint main(void) { int n = 100; f(n); }"
    )
    binary = build_text(tmp_path, text)
    assert (expectations(binary)["f"].expr, expectations(binary, "n")["f"].expr) == ("1", "n**2")


@pytest.mark.parametrize(
    ("text", "expr"),
    [
        ('[trips]\n"program.c:8" = "constant"', "n*t"),
        ("[trips]\r\n'program.c:8' = 'sqrt(n)/p'  # typed by hand\r\n", "n**(3/2)*t/p"),
        ('[cost]\rrows\xa0= "n^2"', "n**2*t"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_declarations_in_the_settings(binary, declare, text, expr, encoding):
    declare(text, encoding)
    found = expectations(binary, *BOTH)
    assert (found["step/rows"].expr, found["step/rows"].source) == (expr, "declared")
    assert found["step/square"].source == "proved"


def test_a_declared_value_weakens_all_that_it_multiplies(binary, declare):
    declare('[bind]\nn = "grid.edge"\n[values]\nsteps = "log2(n)"')
    square = expectations(binary)["step/square"]
    assert (square.expr, square.source, square.per_visit_source) == ("n**2*log2(n)", "declared", "proved")


def test_declarations_in_comments_travel_with_the_binary(tmp_path):
    text = PROGRAM.replace("    for (int entry", "    // scalejudge: trips 27\n    for (int entry")
    text = (
        text.replace("void step(", "/* scalejudge: steps = p */\nvoid step(")
        + "// scalejudge: fast, please\nint last;\n"
    )
    binary = build_text(tmp_path, text)
    (tmp_path / "program.c").unlink()
    document, found = report("expect", binary, "--bind", "n=grid.edge")
    assert (found["step/rows"]["expr"], found["step/rows"]["source"]) == ("n*p", "declared")
    assert ["fast, please" in warning for warning in document["warnings"]] == [True]


def test_a_comment_in_code_that_is_not_compiled_declares_nothing(tmp_path):
    unused = "#if 0\n// scalejudge: cost n\nvoid other(void) {}\n\n#endif\nvoid rows("
    square = expectations(build_text(tmp_path, PROGRAM.replace("void rows(", unused)), *BOTH)["step/square"]
    assert (square.expr, square.source) == ("n**2*t", "proved")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[trips]\n'program.c:8' = '__import__(\"os\").system(\"touch ran\")'", "not allowed"),
        ("[trips]\n'program.c:8' = 'n**n'", "powers and logarithms"),
        ("[trips]\nrows = 'n'", "file and line"),
        ("[cost]\nrows = ['n']", "in quotes"),
        ("[cost]\nrows = '-n'", "not positive"),
        ("[cost\n", "line 1"),
        ("cost = 3", "must be a table"),
    ],
)
def test_a_bad_declaration_is_refused(binary, declare, text, cause):
    declare(text)
    with pytest.raises(InputError, match=f"scalejudge.toml.*{cause}"):
        expectations(binary, *BOTH)


def test_a_declaration_that_matches_nothing_warns(binary, declare):
    declare('[trips]\n"program.c:3" = "n"\n[cost]\nrows = "m"')
    first, second = report("expect", binary, "--bind", "n=grid.edge")[0]["warnings"]
    assert "no loop starts at program.c:3" in first and "m is not a parameter" in second


def test_explain_goes_loop_by_loop(binary):
    lines = scalejudge(
        "expect", binary, "--bind", BOTH[0], "--bind", BOTH[1], "--explain", "rows"
    ).stdout.splitlines()
    assert lines[0] == "main/step/rows: ?1*n*t  (unknown)".replace("?1", lines[-1].split()[0])
    assert lines[3:5] == [
        "    program.c:7  for (int row = 0; row < count; row++)",
        f"      loop: n trips; costs {lines[-1].split()[0]}*n a visit, {lines[-1].split()[0]}*n*t in all",
    ]
    assert "hole at program.c:8" in lines[-1]
    assert "did you mean rows" in scalejudge("expect", binary, "--explain", "row", check=False).stderr


@pytest.fixture(scope="module")
def runs(binary):
    grid = ["--param", "p=1,2", "--param", "size=8,16,32,64"]
    scalejudge(
        "run", *grid, "--bind", "size=grid.edge", "-o", "runs", "--", binary, "{size}", "5", cwd=binary.parent
    )
    return binary.parent / "runs"


def test_an_input_that_no_run_changes_is_a_constant(runs):
    document, found = report("analyze", runs)
    assert (found["step/square"]["expr"], found["step/square"]["source"]) == ("size**2", "proved")
    assert not any("bind" in warning for warning in document["warnings"])


@pytest.mark.parametrize(
    ("source", "warning"), [("steps", "does not match the runs"), ("size", "number of ranks")]
)
def test_a_misleading_binding_proves_nothing(runs, source, warning):
    document, found = report("analyze", runs, "--bind", f"size={source}")
    square = found["step/square"]
    assert (square["expr"], square["source"], square["per_visit_source"]) == ("size**2", "derived", "derived")
    assert found["ring"]["expr"] == "p"
    assert any(warning in text for text in document["warnings"])


def test_a_word_of_the_command_binds_without_a_name(tmp_path):
    text = PROGRAM.replace("step(grid.edge, steps)", "step(atoi(argv[1]), atoi(argv[2]))")
    scalejudge(
        "run",
        "--param",
        "m=8,16,32",
        "-o",
        "runs",
        "--",
        build_text(tmp_path, text),
        "{m}",
        "{m}",
        cwd=tmp_path,
    )
    assert report("analyze", tmp_path / "runs")[1]["step/square"]["expr"] == "m**3"


def test_values_flow_across_units_and_stop_at_unseen_code(tmp_path):
    (tmp_path / "state.c").write_text(
        "static int hidden; int shared;\nvoid keep(int n) { hidden = n * n; shared = n; }\n"
        "void by_hidden(void) { for (volatile int i = 0; i < hidden; i++) {} }\n"
        "void by_shared(void) { for (volatile int i = 0; i < shared; i++) {} }\n"
    )
    (tmp_path / "main.c").write_text(
        "#include <stdlib.h>\nvoid keep(int), by_hidden(void), by_shared(void), unseen(void);\n"
        "void cblas_dgemm(int, int, int, int, int, int), daxpy_(int *);\n"
        "int main(int argc, char **argv) { int n = atoi(argv[1]), m = n;\n"
        "  cblas_dgemm(101, 111, 111, n, n, n), daxpy_(&m), keep(n), by_hidden(), unseen(), by_shared(); }\n"
    )
    (tmp_path / "plain.s").write_text(
        "".join(f".globl {f}\n{f}: ret\n" for f in ("unseen", "cblas_dgemm", "daxpy_"))
    )
    run(wrapper("state.c"), "-c", "state.c", "plain.s", cwd=tmp_path)
    found = expectations(
        build(tmp_path / "main.c", tmp_path / "app", tmp_path / "state.o", tmp_path / "plain.o"), "n"
    )
    assert [found[path].expr for path in ("by_hidden", "cblas_dgemm", "daxpy_")] == ["n**2", "n**3", "n"]
    assert found["by_shared"].expr is None and "unseen may change" in found["by_shared"].reason


@pytest.mark.parametrize(
    ("level", "deepest"),
    [
        ("void f{k}(int n) {{ f{j}(n); f{j}(n); }}", "n"),
        ("void f{k}(int n) {{ f{j}(2 * n); f{j}(2 * n + 1); }}", None),
        (
            "void g{k}(int n) {{ f{j}(n); }} void h{k}(int n) {{ f{j}(n); }}"
            " void f{k}(int n) {{ g{k}(n); h{k}(n); }}",
            None,
        ),
    ],
    ids=["twice", "new-arguments", "diamonds"],
)
def test_exponentially_many_call_paths(tmp_path, level, deepest):
    text = "#include <stdlib.h>\nstatic long sum;\nvoid f0(int n) { for (int i = 0; i < n; i++) sum++; }\n"
    text = text.replace("sum++", "rand()") + "\n".join(level.format(k=k, j=k - 1) for k in range(1, 41))
    text += "\nvoid after(int n) { for (volatile int i = 0; i < n * n; i++) {} }"
    found = expectations(
        build_text(tmp_path, text + "\nint main(int c, char **v) { int n = atoi(v[1]); f40(n); after(n); }"),
        "n",
    )
    assert found["after"].expr == "n**2"
    leaf = found.get("/".join(f"f{k}" for k in range(40, -1, -1)))
    assert (leaf and leaf.expr) == deepest
