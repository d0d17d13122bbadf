"""Time and memory of `scalejudge expect` on a built program, and on programs made of several copies of it.

    python benchmarks/expect_scaling.py path/to/lulesh2.0 size=opts.nx

Each copy's summaries are renamed, and a new main calls every copy's, so no work is shared between them.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scalejudge.analyzer.data.binaries import read_program
from scalejudge.passes import summary
from scalejudge.passes.operations import CallOp, GlobalAddress, ReturnOp

COPIES = (1, 3, 10)
REPETITIONS = 3


def renamed(module, defined, suffix):
    def operand(item):
        if isinstance(item, GlobalAddress):
            return item._replace(symbol=operand(item.symbol))
        return item + suffix if isinstance(item, str) and item[:1] == "@" and item[1:] in defined else item

    def symbol(name):
        return name + suffix if name in defined else name

    def block(old):
        phis = [(register, [(at, operand(value)) for at, value in arms]) for register, arms in old.phis]
        return summary.Block(phis, [each.mapped(operand) for each in old.operations], old.end.mapped(operand))

    functions = [
        function._replace(
            symbol=symbol(function.symbol),
            key=function.key + suffix,
            name=function.name + suffix * (function.name == "main"),
            blocks=list(map(block, function.blocks)),
        )
        for function in module.functions
    ]
    variables = [
        item._replace(
            symbol=symbol(item.symbol),
            cells=[(*place, operand(value)) for *place, value in item.cells],
            points_to=list(map(symbol, item.points_to)),
        )
        for item in module.globals
    ]
    aliases = {symbol(alias): symbol(target) for alias, target in module.aliases.items()}
    return module._replace(
        functions=functions,
        globals=variables,
        aliases=aliases,
        constructors=list(map(symbol, module.constructors)),
    )


def multiplied(program, copies):
    defined = {name for name, _ in (*program.functions, *program.globals)}
    defined.update(alias for module in program.modules for alias in module.aliases)
    modules = [renamed(module, defined, f"_{copy}") for copy in range(copies) for module in program.modules]
    calls = [CallOp("call", None, f"@main_{copy}", ["%0", "%1"], 1, []) for copy in range(copies)]
    body = [summary.Block([], calls, ReturnOp("return", 0))]
    main = program.main.function._replace(parameters=["%0", "%1"], variables=[], loops=[], blocks=body)
    return [*modules, summary.ModuleSummary("main", {}, [main], [], {}, [], [], {}, [])]


def measure(binary, binds, output):
    command = [Path(sys.executable).with_name("scalejudge"), "expect", binary, "--json", output]
    uncached = os.environ | {"SCALEJUDGE_CACHE": os.devnull}
    started = time.perf_counter()
    process = subprocess.Popen(
        [*command, *(f"--bind={bind}" for bind in binds)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=uncached,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("scalejudge expect failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("bind", help="NAME=VARIABLE, for a variable in main")
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.write:
        modules = multiplied(read_program(arguments.binary), int(arguments.write[0]))
        Path(arguments.write[1]).write_text("\n".join(map(summary.encode, modules)))
        return
    name, _, variable = arguments.bind.partition("=")
    print("copies  regions  known a visit  seconds   MiB  time ratio  memory ratio")
    with tempfile.TemporaryDirectory() as folder:
        report, first = Path(folder) / "report.json", None
        for copies in COPIES:
            binary, binds = arguments.binary, [arguments.bind]
            if copies > 1:
                # In a process of its own, since a child's peak memory starts from its parent's.
                binary, binds = (
                    Path(folder) / "copies",
                    [f"{name}=main_{copy}:{variable}" for copy in range(copies)],
                )
                subprocess.run([sys.executable, *sys.argv, "--write", str(copies), binary], check=True)
            samples = [measure(binary, binds, report) for _ in range(REPETITIONS)]
            seconds, memory = map(statistics.median, zip(*samples, strict=True))
            first = first or (seconds, memory)
            regions = json.loads(report.read_text())["regions"]
            known = sum(region["expected"]["per_visit"] is not None for region in regions)
            print(
                f"{copies:6}  {len(regions):7}  {known:13}  {seconds:7.1f}  {memory:4.0f}"
                f"  {seconds / first[0]:10.1f}  {memory / first[1]:12.1f}"
            )


if __name__ == "__main__":
    main()
