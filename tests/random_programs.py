"""Seeded random MPI programs: loop nests, guards, calls and recursion over n, p and the rank."""

import random

# (expression, its degree in n; p counts as the root of n)
SIZES = [
    ("n", 1),
    ("n / 2 + 3", 1),
    ("2 * n - 1", 1),
    ("n / p", 1),
    ("(n + p - 1) / p", 1),
    ("n / p + (rank < n % p)", 1),
    ("p", 0.5),
    ("2 * p + 1", 0.5),
    ("rank + 1", 0.5),
    ("5", 0),
    ("(int)sqrt(n)", 0.5),
    ("MIN(n, 9)", 0),
    ("MAX(n / p, 2)", 1),
    ("box->rows", 1),
    ("extent", 1),
    ("half(n)", 1),
    ("n - n / (p + 8)", 1),
    ("n + p", 1),
    ("n % 7 + 1", 0),
    ("(unsigned char)200 / 40", 0),
    ("-(signed char)253", 0),
    ("(long)MIN((size_t)n, SIZE_MAX)", 1),
    ("(long)MIN((unsigned)(rank - 1), (unsigned)n)", 1),
    ("(long)ceil(log(1.0 / n) / log(0.5))", 0),
    ("(long)(1 / (1 - (n - 2) / (n - 1.0)) + 0.5)", 1),
    ("bits(n)", 0),
    ("(rank - 1) % p + 2", 0.5),
    ("-(-n / 3)", 1),
    ("table[1]", 1),
    ("table[noise[3]]", 1),
]
# (header, the share of its bound's degree that it adds to the nest's)
LOOPS = [
    ("for (long {i} = 0; {i} < {b}; {i}++)", 1),
    ("for (long {i} = 1; {i} <= {b}; {i} += 3)", 1),
    ("for (long {i} = {b}; {i} > 0; {i}--)", 1),
    ("for (long {i} = rank; {i} < {b}; {i} += p)", 1),
    ("for (long {i} = {o}; {i} < {b}; {i}++)", 1),
    ("for (long {i} = {o}; {i} < MIN({o} + 6, {b}); {i}++)", 0),
    ("for (long {i} = MAX(0, {o} - 2); {i} <= {o}; {i}++)", 0),
    ("for (long {i} = 0; {i} < {b}; {i} += {o} + 1)", 1),
    ("for (long {i} = 1; {i} < {b}; {i} *= 2)", 0),
    ("for (long {i} = {b}; {i} > 0; {i} /= 2)", 0),
    ("for (long {i} = {b}; {i} > 1; {i} = ({i} + 2) / 3)", 0),
    ("for (long {i} = 0; {i} * {i} < {b}; {i}++)", 0.5),
    ("for (long {i} = rank * ({b}) / p; {i} < (rank + 1) * ({b}) / p; {i}++)", 1),
    ("for (long {i} = 0, end{i} = {b}; {i} < end{i}; {i}++, end{i}--)", 1),
    ("for (long {i} = 0; {i} != {b}; {i}++)", 1),
]
GUARDS = [
    "rank == 0",
    "rank != 0",
    "rank == p - 1",
    "rank % 2 == 0",
    "{o} == 0",
    "{o} != 1",
    "{o} < 4",
    "{o} > 2",
    "{o} % 3 == 0",
    "{o} % p == rank",
    "{o} < n / 2",
    "{o} > n / 4",
    "{o} == rank",
    "n > 50",
    "n < 50",
    "noise[{o} & 63]",
    "(rank - 1) % p < 0",
    "{o} / (n / p + 1) == rank",
    "{o} / (n / p + 1) < 1",
    "(signed char)(noise[{o} & 63] - 1) < 0",
    "(unsigned)({o} - 3) > 2",
    "samples[{o} & 63] != samples[{o} & 63]",
    "marks[{o} & 63] == INT_MAX",
    "n * n * n > INT_MAX / 256",
]
MAX_DEGREE = 2
PRELUDE = """#include <limits.h>
#include <math.h>
#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
typedef struct { int tag; long rows; } Box;
static int rank, p, noise[64], marks[64];
static double samples[64];
static long extent, total, table[3];
static long bits(long x) { int count = 0; frexp(x, &count); return count; }
static long half(long x) { return x / 2; }
"""


class Generator:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.functions = []
        self.variables = 0

    def size(self, outer):
        if outer and self.chance.random() < 0.45:
            return self.chance.choice(outer)
        return self.chance.choice(SIZES)

    def statement(self, outer, degree, depth):
        choose = self.chance
        index = choose.choice(outer)[0] if outer else "0"
        roll = choose.random()
        if depth == 0:
            return "total++;"
        if roll < 0.2:
            guard = choose.choice(GUARDS).format(o=index)
            return f"if ({guard}) {{ {self.statement(outer, degree, depth - 1)} }}"
        if roll < 0.3:
            return f"{self.statement(outer, degree, depth - 1)} {self.statement(outer, degree, depth - 1)}"
        bound, bound_degree = self.size(outer)
        if roll < 0.42:
            return f"{self.function(degree, depth - 1, bound_degree)}(n, box, {bound});"
        if roll < 0.47 and degree + bound_degree <= MAX_DEGREE:
            return f"{self.recursion(degree, bound_degree)}({bound});"
        header, share = choose.choice(LOOPS)
        if degree + share * bound_degree > MAX_DEGREE:
            return "total++;"
        self.variables += 1
        name = f"i{self.variables}"
        reach = (
            max(bound_degree, *(d for text, d in outer if text == index), 0)
            if "{o}" in header
            else bound_degree
        )
        body = self.statement([*outer, (name, reach)], degree + share * bound_degree, depth - 1)
        if choose.random() < 0.08:
            body = f"{body} if ({choose.choice(GUARDS[4:]).format(o=name)}) break;"
        return f"{header.format(i=name, b=f'({bound})', o=index)} {{ {body} }}"

    def add(self, parameters, body):
        name = f"f{len(self.functions)}"
        self.functions.append(f"void {name}({parameters}) {{ {body.replace('SELF', name)} }}")
        return name

    def function(self, degree, depth, argument_degree):
        return self.add(
            "long n, const Box *box, long given", self.statement([("given", argument_degree)], degree, depth)
        )

    def recursion(self, degree, size_degree):
        calls = self.chance.choice(
            [
                "SELF(m / 2);",
                "SELF(m / 2); SELF(m - m / 2);",
                "SELF(m / 3); SELF(m / 3);",
                "SELF(m - 2);",
                "if (noise[m & 63] > 1) { SELF(m / 8); SELF(m / 4); } else { SELF(m / 2); SELF(m / 2); }",
            ]
        )
        is_affordable = "m - 2" not in calls or degree + 2 * size_degree <= MAX_DEGREE
        sweep = (
            "for (long i = 0; i < m; i++) total++;" if is_affordable and self.chance.random() < 0.6 else ""
        )
        return self.add("long m", f"if (m < 2) return; {calls} {sweep}")


def program(seed, kernels):
    generator = Generator(seed)
    names = [generator.add("long n, const Box *box", generator.statement([], 0, 4)) for _ in range(kernels)]
    return "\n".join(
        [
            PRELUDE,
            *generator.functions,
            "int main(int argc, char **argv) {",
            "  MPI_Init(&argc, &argv);",
            "  MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &p);",
            "#ifdef STAND_IN\n  p = atoi(argv[2]), rank = atoi(argv[3]);\n#endif",
            "  long n = atol(argv[1]);",
            "  table[0] = 4, table[1] = n, table[2] = n / p;",
            "  Box box = {1, 3 * n / p};",
            "  extent = n + 2;",
            "  for (int i = 0; i < 64; i++) noise[i] = rand() % 3;",
            "  for (int i = 0; i < 64; i++) samples[i] = rand() % 2 ? NAN : 1;",
            "  for (int i = 0; i < 64; i++) marks[i] = rand() % 2 ? INT_MAX : i;",
            *(f"  {name}(n, &box);" for name in names),
            "  return MPI_Finalize();",
            "}",
        ]
    )
