"""scalejudge suggest"""

from __future__ import annotations

import argparse
import re
import shlex
import tempfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scalejudge.analyzer.cli import launching
from scalejudge.analyzer.cli.llm import add_llm_arguments, chosen_judge
from scalejudge.analyzer.cli.output import add_limit_arguments
from scalejudge.analyzer.llm.endpoint import positive_setting
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import output_folder, write_json
from scalejudge.analyzer.support.phrases import counted, one_line
from scalejudge.analyzer.support.settings import setting

if TYPE_CHECKING:
    from scalejudge.analyzer.campaign.folder import Campaign
    from scalejudge.analyzer.campaign.targets.asking import TargetRuns
    from scalejudge.analyzer.checks.common.allowances import Allowances
    from scalejudge.analyzer.data.experiment import Experiment
    from scalejudge.analyzer.data.report import Report
    from scalejudge.analyzer.suggest.search import SearchResult
    from scalejudge.analyzer.suggest.workspace import Workspace

SECONDS, MOST_RANKS, TRIES = 600, 64, 3
_OTHER_HOSTS = re.compile(r"srun|host|machinefile|(^| )-[Hf] ")


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "suggest",
        help="patches for the limits and findings, each built, checked and measured",
        description="Tries changes in a copy of the source, and writes those that pass as patches."
        f" --timeout limits each build, check and run (default {SECONDS}).",
    )
    add = parser.add_argument
    add("runs", metavar="RUNS", type=Path, help="the folder of runs; the small ones are made again")
    add("--build", metavar="COMMAND", required=True, help="builds the program with scalejudge's wrappers")
    add("--check", metavar="COMMAND", required=True, help="exits 0 if the program's results are right")
    add(
        "--source",
        metavar="DIR",
        type=Path,
        help="its root, which is copied (default: the folder that holds the most of it)",
    )
    add("--at", metavar="POINT", help="the point to mend it for (default: the largest run)")
    add("--bind", metavar="NAME[=SOURCE_NAME]", action="append", default=[], help="as for analyze")
    add("--most-ranks", metavar="N", help=f"of the runs that are made again (default {MOST_RANKS})")
    add("--tries", metavar="N", help=f"of the language model, for each finding (default {TRIES})")
    add("--no-openmp", action="store_true", help="suggest no threads for hot loops")
    add("--json", metavar="FILE", help="write the outcomes as JSON; - for standard output, alone")
    add("-o", "--output", required=True, type=output_folder, metavar="DIR", help="where patches and logs go")
    add_limit_arguments(parser)
    add_llm_arguments(parser, "let a model write code, which is then built and run in a sandbox", False)
    launching.add_target_run_argument(parser)
    launching.add_arguments(parser)
    parser.set_defaults(handler=_suggest)


def _small_runs(runs: Path, measured: Experiment, most: float, workspace: Workspace) -> Campaign:
    from scalejudge.analyzer.campaign.folder import Campaign, recorded_recipe
    from scalejudge.analyzer.campaign.recipe import Recipe
    from scalejudge.analyzer.data.jobs import Job
    from scalejudge.analyzer.data.parameters import RANKS

    recorded, moved = recorded_recipe(runs), workspace.moved
    command, decks, links = (
        tuple(map(moved, each)) for each in (recorded.command, recorded.decks, recorded.links)
    )
    recipe = Recipe(command, decks, links, recorded.build and moved(recorded.build), recorded.redirected)
    seen, jobs = Counter[tuple[float, ...]](), []
    for run in (run for run in measured.runs if run.point[RANKS] <= most):
        seen[key := tuple(run.point.values())] += 1
        own = Job(run.point, seen[key], tuple(map(moved, run.command)))
        jobs.append(recipe.job(run.point, seen[key]) if command else own)
    if not jobs:
        raise InputError(f"{runs}: every run has more than {most:g} ranks; raise --most-ranks")
    if not all(job.command for job in jobs):
        raise InputError(f"{runs}: its profiles hold no command; make them with `scalejudge run`")
    if not command:
        recipe = Recipe(jobs[0].command)
    return Campaign(runs, recipe, jobs, measured.binds)


def _suggest(arguments: argparse.Namespace) -> int:
    from scalejudge.analyzer import api
    from scalejudge.analyzer.checks.common.allowances import Allowances
    from scalejudge.analyzer.data.network import read_network
    from scalejudge.analyzer.data.parameters import RANKS
    from scalejudge.analyzer.data.program import link
    from scalejudge.analyzer.data.target import completed
    from scalejudge.analyzer.suggest.copying import source_root
    from scalejudge.analyzer.suggest.observation import Observation, key
    from scalejudge.analyzer.suggest.rewriting import Rewriter
    from scalejudge.analyzer.suggest.search import PatchSearch, SearchResult
    from scalejudge.analyzer.suggest.trial import PatchTrials
    from scalejudge.analyzer.suggest.workspace import Workspace

    launch, folder = launching.Launch(arguments), arguments.output.resolve()
    # The setting is there for the judge, which only answers questions.
    judge = chosen_judge(arguments) if arguments.llm else None
    most = positive_setting("most_ranks", arguments.most_ranks, MOST_RANKS, 1)
    tries = int(positive_setting("tries", arguments.tries, TRIES, 1))
    allowances, network = (
        Allowances.configured(arguments.memory, arguments.limit),
        read_network(setting("network")),
    )
    if earlier := next(folder.glob("*.patch"), None):
        raise InputError(f"{arguments.output}: holds {earlier.name} already; name another folder with -o")
    if (folder.exists() and not folder.is_dir()) or Path.cwd().is_relative_to(folder):
        raise InputError(f"-o {arguments.output}: name a folder of its own for the patches")
    measured, at = api.load(arguments.runs), setting("at", arguments.at)
    if not measured.summaries:
        raise InputError(
            f"{arguments.runs}: these are no profiles of a program built with scalejudge's wrappers"
        )

    def analyse(experiment: Experiment) -> Report:
        return api.report_on(experiment, at, arguments.bind, None, network=network, allowances=allowances)

    found, tell = Observation(analyse(measured)), launch.console.print
    largest = found.report.at or {}  # the smaller runs alone would give another default
    at = completed(at or f"{RANKS}={largest[RANKS]:.0f}", largest)
    commands = [arguments.build, arguments.check]
    source = Path(arguments.source or source_root(link(measured.summaries), Path.cwd(), commands)).resolve()
    if not source.is_dir():
        raise InputError(f"--source {arguments.source}: no such folder")
    unconfined = _why_unconfined(launch, arguments)
    if judge and unconfined:
        raise InputError(f"--llm: a model's code is run only in a sandbox, and {unconfined}")
    launching.interrupt_on_requests_to_end()
    (folder / "logs").mkdir(parents=True, exist_ok=True)
    # Beside the patches, since a batch job may not see this node's /tmp.
    with tempfile.TemporaryDirectory(prefix=".copy-", dir=folder, ignore_cleanup_errors=True) as scratch:
        left_out = [folder, *({arguments.runs.resolve()} - {Path.cwd()})]
        workspace = Workspace(
            source, Path.cwd(), left_out, Path(scratch), folder / "logs", launch.timeout or SECONDS
        )
        if unconfined:
            workspace.refuse_ways_out(commands, unconfined)
        workspace.copy.make()
        campaign = _small_runs(arguments.runs, measured, most, workspace)
        tell(f"trying a copy of the unchanged {source} ({counted(len(campaign.jobs), 'run')})")
        with workspace.confined(is_offline=judge is not None):
            trials = PatchTrials(
                workspace,
                arguments.build,
                arguments.check,
                campaign,
                lambda: launching.Launch(arguments),
                analyse,
                _target_runs(arguments, campaign, at, largest, allowances, launch),
            )
            before = trials.start()
            search = PatchSearch(trials, before, folder, Rewriter(judge) if judge else None, tries, tell)
            outcomes = list(search.run(not arguments.no_openmp))
        for target in (each for each in found.targets if not before.counts[key(each)]):
            outcomes.append(
                SearchResult(target, ["nothing, since the runs that were made again do not show it"])
            )
        _conclude(outcomes, arguments, f"{workspace.tree}/", source)
    return 0


def _target_runs(
    arguments: argparse.Namespace,
    campaign: Campaign,
    at: str,
    largest: dict[str, float],
    allowances: Allowances,
    launch: launching.Launch,
) -> TargetRuns | None:
    """None where the recorded command has no place for the target's sizes."""
    from scalejudge.analyzer.campaign.targets.asking import TargetRuns
    from scalejudge.analyzer.data.parameters import RANKS, THREADS
    from scalejudge.analyzer.data.target import parse_target

    if not launching.makes_target_runs(arguments, launch) or largest.keys() - {
        RANKS,
        THREADS,
        *campaign.recipe.names,
    }:
        return None
    return TargetRuns(campaign.recipe, *parse_target(at, largest), allowances, launch.ranks_per_host)


def _why_unconfined(launch: launching.Launch, arguments: argparse.Namespace) -> str | None:
    from scalejudge.analyzer.suggest.sandbox import why_unavailable

    if launch.name == "slurm" or _OTHER_HOSTS.search(setting("mpirun", arguments.mpirun) or ""):
        return "no sandbox reaches the runs on other hosts"
    return why_unavailable()


def _conclude(outcomes: list[SearchResult], arguments: argparse.Namespace, copy: str, source: Path) -> None:
    entries: list[dict[str, Any]] = [
        {
            "title": each.target.title,
            "file": each.target.site.file.removeprefix(copy),
            "line": each.target.site.line,
            "patch": each.patch and str(arguments.output / each.patch.name),
            "description": each.description,
            "tried": each.tried,
        }
        for each in outcomes
    ]
    if arguments.json:
        write_json(arguments.json, {"schema": 1, "source": str(source), "suggestions": entries})
    if arguments.json == "-":
        return
    for number, entry in enumerate(entries, 1):
        print(one_line(f"{number}. {entry['title']} ({entry['file']}:{entry['line']})", 300))
        lines = [f"tried: {each}" for each in entry["tried"]]
        lines += [f"patch: {entry['patch']}" if entry["patch"] else "no patch passed", *entry["description"]]
        print("".join(f"   {one_line(line, 1000)}\n" for line in lines))
    patches = {entry["patch"] for entry in entries} - {None}
    where = "" if source == Path.cwd() else f" -d {shlex.quote(str(source))}"
    how = f" Each was tried alone; apply one with: patch -p1{where} < FILE"
    print(
        f"{len(patches)} {'patch' if len(patches) == 1 else 'patches'} passed.{how if patches else ''}"
        if entries
        else "There is no limit, finding or hot loop to mend."
    )
