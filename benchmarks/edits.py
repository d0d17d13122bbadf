"""`diff` on binaries alone, over the edits in edits.toml: regressions caught, and false alarms."""

from __future__ import annotations

import argparse
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

from simulated import APPS, BIN, call

from scalejudge.analyzer.comparison.compare import compare
from scalejudge.analyzer.comparison.reading import read_pair

EDITS = tomllib.loads(Path(__file__).with_name("edits.toml").read_text())


def build(app: str, edit: dict, folder: Path) -> Path:
    (source,) = APPS.glob(f"{app}.c*")
    text = source.read_text()
    for old, new in edit.get("replace", ()):
        if old not in text:
            raise SystemExit(f"{source.name} no longer holds {old!r}")
        text = text.replace(old, new)
    folder.mkdir(parents=True)
    (folder / source.name).write_text(text)
    wrapper = BIN / ("scalejudge-mpicc" if source.suffix == ".c" else "scalejudge-mpicxx")
    call(wrapper, "-O1", *edit.get("flag", "").split(), folder / source.name, "-o", folder / app, "-lm")
    return folder / app


def outcome(app: str, edit: dict, old: Path, new: Path) -> str:
    binds = ["n", "m", "steps"] if app == "advect" else ["n"]
    changes = compare(*read_pair([old, new], [binds, binds], None)).changes
    alarms = [change for change in changes if change.status == "regression"]
    undecided = " (undecided)" * any(change.status == "undecided" for change in changes)
    if "blames" not in edit:
        return "FALSE ALARM" if alarms else "quiet" + undecided
    named = (name for change in alarms for name in (*change.node.region.callpath, *change.callees))
    return "caught" if edit["blames"] in named else "MISSED" + undecided


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a new folder for the edited programs")
    with tempfile.TemporaryDirectory() as scratch:
        folder, tally = parser.parse_args().keep or Path(scratch), Counter()
        for app, edits in EDITS.items():
            old = build(app, {}, folder / app / "old")
            for name, edit in edits.items():
                tally[result := outcome(app, edit, old, build(app, edit, folder / app / name))] += 1
                print(f"{app:11} {name:34} {result}", flush=True)
        print(", ".join(f"{count} {result}" for result, count in tally.items()))


if __name__ == "__main__":
    main()
