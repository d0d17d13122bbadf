"""Turns `--bind` options and parameter names into the variables that they mean."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from scalejudge.analyzer.data.parameters import RANKS, check_name
from scalejudge.analyzer.data.program import Program
from scalejudge.analyzer.expectation.analysis import Analysis, ProofRequest, analyse
from scalejudge.analyzer.expectation.binding.variables import Candidate, find_variables, similar_names
from scalejudge.analyzer.expectation.summarising.whole import Dependence
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.support import settings
from scalejudge.analyzer.support.errors import InputError

MAX_SUGGESTIONS = 12


def parse_binds(options: Sequence[str], parameters: Sequence[str] | None = None) -> dict[str, list[str]]:
    """Source names by parameter. Without options, the setting `bind` is read; its other names are ignored."""
    from_settings = not options
    binds: dict[str, list[str]] = {}
    for option in options or (settings.setting("bind") or "").replace(",", " ").split():
        name, _, source = (part.strip() for part in option.partition("="))
        if check_name(name, f"--bind {option}") == RANKS:
            raise InputError(f"--bind {option}: p is the number of ranks, and needs no binding")
        if parameters is None or name in parameters:
            binds.setdefault(name, []).append(source or name)
        elif not from_settings:
            raise InputError(
                f"--bind {option}: unknown parameter {name!r} (the runs have {', '.join(parameters)})"
            )
    return binds


def locate(program: Program, name: str, source: str, is_explicit: bool) -> Candidate | None:
    """An ambiguous name is an error if the user gave it, and otherwise binds nothing."""
    where = f"--bind {name}" + (f"={source}" if source != name else "")
    found = find_variables(program, source, where)
    if len(found) > 1 and is_explicit:
        listed = "".join(
            f"\n  --bind {name}={candidate.spelling}   ({candidate.where})" for candidate in found
        )
        raise InputError(f"{where} is ambiguous; the candidates are:{listed}")
    return found[0] if len(found) == 1 else None


def suggestions(program: Program, analysis: Analysis, name: str, source: str) -> str:
    alike = similar_names(program, source, f"--bind {name}")
    inputs = analysis.unbound_inputs
    names = list(dict.fromkeys([*(n for n in alike if n in inputs), *inputs, *alike[:3]]))[:MAX_SUGGESTIONS]
    return (
        f"Try --bind {name}=NAME with one of: {', '.join(names)}"
        if names
        else "Name its variable with --bind"
    )


def analyse_with_binds(
    dependence: Dependence, request: ProofRequest, binds: dict[str, list[str]]
) -> Analysis:
    """Parameters without a binding try their own name. One that binds to nothing is reported."""
    program = dependence.program
    sources = {
        name: binds.get(name, [name]) for name in request.parameters if name not in {RANKS, *request.voided}
    }
    located = {
        name: [locate(program, name, source, name in binds) for source in listed]
        for name, listed in sources.items()
    }
    request = replace(
        request, variables={name: list(filter(None, found)) for name, found in located.items() if any(found)}
    )
    analysis = analyse(dependence, request)
    constants = {
        name
        for name, watches in analysis.watches.items()
        if name in binds
        and name not in analysis.bound
        and all(w.seen and w.seen.constant is not None for w in watches)
    }
    if constants:
        analysis = analyse(dependence, replace(request, compiled_in=frozenset(constants)))
    for name, listed in sources.items():
        for source, candidate in zip(listed, located[name], strict=True):
            if name in binds and candidate is None:
                raise InputError(
                    f"--bind {name}={source}: no number of that name is in"
                    f" {'that function' if ':' in source.replace('::', '') else 'main or among the globals'}."
                    f" {suggestions(program, analysis, name, source)}"
                )
        if name not in analysis.bound and (name in binds or name in request.varied):
            seen = next((watch.seen for watch in analysis.watches.get(name, ()) if watch.seen), None)
            analysis = analysis.with_warnings(
                f"the parameter {name} binds to nothing: {_why_not(listed[0], any(located[name]), seen)}."
                f" {suggestions(program, analysis, name, listed[0])}"
            )
    return analysis


def _why_not(source: str, exists: bool, seen: algebra.Poly | None) -> str:
    if not exists:
        return f"no single variable in main or among the globals is called {source}"
    if seen is None:
        return f"no loop bound or message size reads {source}"
    if seen.atom is not None and seen.atom.kind == algebra.PARAMETER:
        return f"{source} holds " + (
            "the number of ranks" if seen.atom.info == RANKS else f"the parameter {seen}"
        )
    return f"{source} holds " + (
        f"the constant {seen}" if seen.constant is not None else "a value that is no input"
    )
