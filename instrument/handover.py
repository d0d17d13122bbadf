"""Tells code that another thread runs where in the call tree it was started."""

from __future__ import annotations

import re

from scalejudge.instrument.interface import Interface
from scalejudge.instrument.placement import Placement
from scalejudge.passes import libraries
from scalejudge.passes.structure import Shape
from scalejudge.passes.text import IrCall, IrFunction, leading_type, split_list, symbols_in

ORIGIN = "%sj.origin"
_FORKS = ("__kmpc_fork_call", "__kmpc_fork_teams")
_TASK_BYTES = 3  # the argument of __kmpc_omp_task_alloc that gives the size of its record


def _with_arguments(call: IrCall, arguments: list[str]) -> str:
    end = split_list(call.text, call.arguments_at)[1]
    return call.text[: call.arguments_at] + ", ".join(arguments) + call.text[end:]


class Handover:
    """A parallel region gets its origin as one more argument, and a task in one more word of its record."""

    def __init__(self, placement: Placement, interface: Interface) -> None:
        structure = placement.structure
        self._structure, self._interface = structure, interface
        self._forked: set[str] = set()
        self._task_words: dict[str, int] = {}
        for shape in structure.shapes.values():
            for call in (
                shape.function.calls
                if shape.role in ("region", "part") and placement.has_counters(shape)
                else ()
            ):
                if call.callee in _FORKS and (body := self._part_in(call.arguments[2])):
                    self._forked.add(body)
                elif call.callee == "__kmpc_omp_task_alloc" and (body := self._part_in(call.arguments[-1])):
                    size = call.arguments[_TASK_BYTES].rpartition(" ")[2]
                    if size.isdigit() and len(structure.shapes[body].function.parameters) == 2:
                        self._task_words[body] = -(-int(size) // 8)

    def _part_in(self, argument: str) -> str | None:
        shapes = self._structure.shapes
        return next((s for s in symbols_in(argument) if s in shapes and shapes[s].role == "part"), None)

    def heading(self, function: IrFunction) -> str:
        if function.name not in self._forked:
            return function.heading
        end = split_list(function.heading, function.parameters_at)[1]
        return f"{function.heading[:end]}, {self._interface.word} {ORIGIN}{function.heading[end:]}"

    def origin(self, part: Shape, current: str) -> tuple[list[str], str]:
        """The instructions that fetch a part's origin, and the register that then holds it."""
        function, interface = part.function, self._interface
        if function.name not in self._task_words:
            return [], ORIGIN if function.name in self._forked else current
        record = f"{function.parameter_type(1)} {function.parameters[1]}"
        fetch = f"  {ORIGIN} = load {interface.word}, {interface.words} {ORIGIN}.at"
        return [*self._task_word(f"{ORIGIN}.at", record, function.name), fetch], ORIGIN

    def _task_word(self, result: str, record: str, body: str) -> list[str]:
        word, words = self._interface.word, self._interface.words
        return [
            f"  {result}.record = bitcast {record} to {words}",
            f"  {result} = getelementptr {word}, {words} {result}.record, i64 {self._task_words[body]}",
        ]

    def on_entry(self, function: IrFunction) -> list[str]:
        if not libraries.STANDARD_THREAD_BODY.fullmatch(function.name):
            return []
        state = f"{function.parameter_type(0)} {function.parameters[0]}"
        cast = f"  %sj.state = bitcast {state} to {self._interface.word}"
        return [cast, self._interface.call("scalejudge_take_over", "%sj.state")]

    def rewrite(self, call: IrCall, node: str, fresh: str) -> list[str] | None:
        """What stands in for a call that starts work elsewhere. `fresh` is the name of an unused register."""
        interface = self._interface
        word, words = interface.word, interface.words
        if call.callee in self._forked:  # an `if` clause runs the body on the spot
            return [_with_arguments(call, [*call.arguments, f"{word} {node}"])]
        if call.callee in _FORKS and self._part_in(call.arguments[2]):
            place, _, body, *shared = call.arguments
            body = re.sub(r"\)\* @", f", {word})* @", body)  # a typed pointer spells out the parameters
            return [_with_arguments(call, [place, f"i32 {len(shared) + 1}", body, *shared, f"{word} {node}"])]
        if (
            call.callee == "__kmpc_omp_task_alloc"
            and (task := self._part_in(call.arguments[-1])) in self._task_words
        ):
            arguments = call.arguments
            arguments[_TASK_BYTES] = f"i64 {8 * (self._task_words[task] + 1)}"
            record = f"{interface.pointer_to('i8')} {call.text.split()[0]}"
            stash = [*self._task_word(fresh, record, task), f"  store {word} {node}, {words} {fresh}"]
            return [_with_arguments(call, arguments), *stash]
        if (call.callee or "").startswith(libraries.STANDARD_THREAD_START):
            owner = call.arguments[1]
            return [
                f"  {fresh}.owner = bitcast {_typed(owner)} to {words}",
                f"  {fresh} = load {word}, {words} {fresh}.owner",
                interface.call("scalejudge_hand_over", fresh),
                call.text,
            ]
        return None


def _typed(argument: str) -> str:
    """An argument without its attributes."""
    return f"{leading_type(argument)} {argument.rpartition(' ')[2]}"
