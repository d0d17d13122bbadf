"""The flags that the manual of release 0.1 showed are still accepted.

One leaves flags-0.1.json only together with an upgrade step in CHANGELOG.md.
"""

import argparse
import json
from pathlib import Path

import pytest
from toolchain import BIN

from scalejudge.analyzer.cli.main import build_parser
from scalejudge.analyzer.extrap.launcher import _parser as extrap_parser


def described(parser):
    """By command, then by flag or by position: how an argument is given, and what it defaults to."""
    arguments, commands = {}, {}
    positions = iter(range(len(parser._actions)))
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                commands |= described(child)
        elif not isinstance(action, argparse._HelpAction):
            facts = {
                "values": action.nargs,
                "repeats": isinstance(action, argparse._AppendAction),
                "default": str(action.default),
                "required": action.required,
                "choices": list(action.choices or ()),
                "spellings": action.option_strings,
            }
            arguments |= dict.fromkeys(action.option_strings or [f"position {next(positions)}"], facts)
    return {parser.prog: arguments} | commands


RELEASED = json.loads(Path(__file__).with_name("flags-0.1.json").read_text())


@pytest.mark.parametrize("command", RELEASED)
def test_a_command_takes_what_it_took(command):
    now = (described(build_parser()) | described(extrap_parser()))[command]
    for name, was in RELEASED[command].items():
        found = now[name]
        assert all(found[key] == was[key] for key in ("values", "repeats", "default")), name
        assert not found["choices"] or set(found["choices"]) >= set(was["choices"]) != set(), name
    required = {name for name, was in RELEASED[command].items() if was["required"]}
    for name, found in now.items():
        assert not found["required"] or required & {name, *found["spellings"]}, name


def test_every_program_is_installed():
    names = ("", "-extrap", "-mpicc", "-mpicxx", "-mpifort")
    assert [name for name in names if not (BIN / f"scalejudge{name}").is_file()] == []
