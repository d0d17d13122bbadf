"""Builds and runs each program in apps/, healthy and with its fault, and checks what the report blames.

A healthy program may show the hazards that its design has, and no other alarm.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

# The alarm that each fault must raise, and the function that must be on the blamed call path.
FAULTS = {
    "cg": ("hazard", "exchange_halo"),
    "stencil": ("hazard", "global_norm"),
    "nbody": ("bottleneck (waiting)", "nbody::Ring::potential"),
    "samplesort": ("unexpected-work", "finish_bucket"),
}
GROWS_BY_DESIGN = {"nbody": {"nbody::Ring::evaluate"}, "samplesort": {"choose_splitters", "exchange"}}


def alarms(app: str, report: dict) -> set[tuple[str, str]]:
    """Each alarm with the function that it blames, less the hazards of the program's design."""
    found = set()
    for region in report["regions"]:
        function = region["callpath"][-1 if region["kind"] == "function" else -2]
        for finding in region["findings"]:
            if finding["verdict"] in ("bottleneck", "unexpected-work"):
                label = finding["verdict"] + (f" ({finding['cause']})" if finding["cause"] else "")
                found.add((label, finding["culprit"]["callpath"][-1] if finding["culprit"] else function))
        if region["hazard"] and not GROWS_BY_DESIGN.get(app, set()) & set(region["callpath"]):
            found.add(("hazard", function))
    return found


def demo(app: str, healthy: bool) -> dict:
    scalejudge = Path(sys.executable).with_name("scalejudge")
    with tempfile.TemporaryDirectory() as folder:
        command = [scalejudge, "demo", app, *["--healthy"] * healthy, "-o", folder, "--json", "-"]
        result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(result.stderr)
    return json.loads(result.stdout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    wrong = 0
    print("| program | version | alarms | other findings | right |\n|---|---|---|---|---|")
    for _ in range(parser.parse_args().rounds):
        for app, fault in FAULTS.items():
            for healthy in (True, False):
                report = demo(app, healthy)
                found = alarms(app, report)
                right = found == (set() if healthy else {fault})
                wrong += not right
                listed = "; ".join(f"{label} in {function}" for label, function in sorted(found)) or "none"
                others = sum(
                    region["verdict"] in ("corrected", "inconclusive") for region in report["regions"]
                )
                version = "healthy" if healthy else "fault"
                print(f"| {app} | {version} | {listed} | {others} | {'yes' if right else 'NO'} |", flush=True)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
