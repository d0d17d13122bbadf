"""Splits textual IR into functions, blocks and instructions, leaving every instruction as written."""

from __future__ import annotations

import re
from functools import cached_property
from typing import NamedTuple

from scalejudge.passes.loops import predecessors_of

NAME = r'(?:"[^"]*"|[-\w.$]+)'
_SYMBOL = re.compile(rf"@({NAME})")
_LABEL = re.compile(rf"({NAME}):")
_TARGET = re.compile(rf"label %({NAME})")
_CALL = re.compile(rf"\s*(?:%{NAME} = )?(?:\w*tail )?(?:call|invoke|callbr) ")
_CALLEE = re.compile(rf"([@%]{NAME})\(")
_CAST_CALLEE = re.compile(r"[^@]*? bitcast \(")  # with typed pointers, a function that has no prototype
_REGISTER = re.compile(rf"%{NAME}")
_INTEGER_SLOT = re.compile(rf"  (%{NAME}) = alloca i(?:32|64), align")
_PLAIN_ACCESS = re.compile(
    r"  (\S+ = (alloca|load) i\d+,|store i\d+ |  #dbg|call void @llvm\.(dbg|lifetime))"
)
_BRACKET = re.compile(r'"[^"]*"|[()\[\]{}<>,]')
_BRACKET_ALONE = re.compile(r'["()\[\]{}<>]')
_DEBUG_LOCATION = re.compile(r"!dbg !(\d+)")


def unquote(name: str) -> str:
    """The symbol that the linker sees; `\\01` only tells LLVM not to mangle it."""
    return name.strip('"').removeprefix("\\01")


def symbols_in(text: str) -> list[str]:
    return [unquote(name) for name in _SYMBOL.findall(text)]


def debug_location(text: str) -> str | None:
    found = _DEBUG_LOCATION.search(text)
    return found[1] if found else None


def split_list(text: str, start: int = 0) -> tuple[list[str], int]:
    """Comma-separated items from `start` up to the first unmatched bracket, and where that is."""
    first = _BRACKET_ALONE.search(text, start)
    if first is None or first[0] == ")":  # most lists hold no bracket
        end = first.start() if first else len(text)
        items = [item.strip() for item in text[start:end].split(",")]
        return items if items[-1] else items[:-1], end
    items, depth, end = [], 0, len(text)
    for mark in _BRACKET.finditer(text, start):
        char = mark[0]
        if char == ",":
            if depth == 0:
                items.append(text[start : mark.start()].strip())
                start = mark.end()
        elif char in "([{<":
            depth += 1
        elif char in ")]}>":
            depth -= 1
            if depth < 0:
                end = mark.start()
                break
    if last := text[start:end].strip():
        items.append(last)
    return items, end


def without_pointee_types(text: str) -> str:
    """`ptr` for each of Clang 14's pointer types."""
    if "*" not in text:
        return text
    kept: list[str] = []
    for token in re.findall(rf"[%@]?{NAME}|.", text):
        if token == "*":
            _drop_type(kept)
        kept.append("ptr" if token == "*" else token)
    return "".join(kept)


def _drop_type(tokens: list[str]) -> None:
    last, depth = tokens[-1], 0
    while True:
        token = tokens.pop()
        depth += (token in (")", "]", "}", ">")) - (token in ("(", "[", "{", "<"))
        if depth == 0:
            break
    if last == ")":  # the parameters of a function, after its result
        tokens.pop()
        _drop_type(tokens)


def leading_type(text: str) -> str:
    """Of a parameter or an argument that is a scalar or a pointer to a named type."""
    found = re.match(rf"%{NAME}\**|\w+\**", text)
    return found[0] if found else text


class IrCall(NamedTuple):
    callee: str | None  # None for a call through a pointer
    target: str  # as written: @name or %register
    text: str
    arguments_at: int

    @property
    def arguments(self) -> list[str]:
        return split_list(self.text, self.arguments_at)[0]


def parse_call(instruction: str) -> IrCall | None:
    """The call in an instruction; inline assembly is none."""
    opening = _CALL.match(instruction)
    if not opening:
        return None
    callee = _CALLEE.search(instruction, opening.end() - 1)
    if cast := " bitcast (" in instruction and _CAST_CALLEE.match(instruction, opening.end()):
        end = split_list(instruction, cast.end())[1]
        if instruction.startswith(")(", end) and (names := _SYMBOL.findall(instruction, cast.end(), end)):
            return IrCall(unquote(names[0]), f"@{names[0]}", instruction, end + 2)
    if not callee or " asm " in instruction[: callee.start()]:
        return None
    target = callee[1]
    return IrCall(unquote(target[1:]) if target[0] == "@" else None, target, instruction, callee.end())


class IrBlock:
    def __init__(self, label: str, heading: str = "") -> None:
        self.label, self.heading = label, heading  # the label's line; an entry block may have none
        self.instructions: list[str] = []

    @cached_property
    def calls(self) -> dict[int, IrCall]:
        """By position in `instructions`."""
        return {
            position: call
            for position, text in enumerate(self.instructions)
            if "(" in text and text[2] != " " and (call := parse_call(text))
        }


class IrFunction:
    def __init__(self, name: str, heading: str, parameters: list[str], parameters_at: int) -> None:
        self.name, self.heading, self.parameters = name, heading, parameters
        self.parameters_at = parameters_at  # in the heading
        self.blocks: list[IrBlock] = []

    def parameter_type(self, position: int) -> str:
        return leading_type(split_list(self.heading, self.parameters_at)[0][position])

    @property
    def linkage(self) -> str:
        return self.heading.split(" ", 2)[1]

    @property
    def is_local(self) -> bool:
        return self.linkage in ("internal", "private")

    @cached_property
    def block_numbers(self) -> dict[str, int]:
        return {block.label: number for number, block in enumerate(self.blocks)}

    @cached_property
    def successors(self) -> list[list[int]]:
        return [
            [self.block_numbers[label] for label in _TARGET.findall(block.instructions[-1])]
            for block in self.blocks
        ]

    @cached_property
    def predecessors(self) -> list[list[int]]:
        return predecessors_of(self.successors)

    @cached_property
    def calls(self) -> list[IrCall]:
        return [call for block in self.blocks for call in block.calls.values()]

    @cached_property
    def plain_slots(self) -> set[str]:
        """The local integers that are only loaded and stored, so that nothing else can change them."""
        slots = {found[1] for text in self.blocks[0].instructions if (found := _INTEGER_SLOT.match(text))}
        for block in self.blocks:
            for text in block.instructions:
                if not _PLAIN_ACCESS.match(text):
                    slots.difference_update(_REGISTER.findall(text))
        return slots

    @cached_property
    def addresses_taken(self) -> set[str]:
        """Symbols that the body mentions other than by calling them."""
        taken: set[str] = set()
        for block in self.blocks:
            for position, text in enumerate(block.instructions):
                if "@" in text:
                    call = block.calls.get(position)
                    taken.update(symbols_in(text[call.arguments_at :] if call else text))
        return taken


class Module:
    """`items` holds the module in order, so that printing them gives it back."""

    def __init__(self, has_typed_pointers: bool) -> None:
        self.items: list[str | IrFunction] = []
        self.functions: dict[str, IrFunction] = {}
        self.globals: dict[str, str] = {}  # what follows "@name = "
        self.types: dict[str, str] = {}
        self.attributes: dict[str, str] = {}
        self.metadata: dict[str, str] = {}
        self.triple = ""
        self.has_typed_pointers = has_typed_pointers  # as up to Clang 14

    def attributes_of(self, text: str) -> str:
        """The contents of the attribute groups that a heading or a call names."""
        return " ".join(self.attributes.get(number, "") for number in re.findall(r" #(\d+)", text))

    @cached_property
    def aliases(self) -> dict[str, str]:
        return {
            name: symbols_in(definition)[-1]
            for name, definition in self.globals.items()
            if re.match(r"(?:\w+ )*alias ", definition)
        }


def read_module(text: str) -> Module:
    module = Module(has_typed_pointers=_is_typed(text))
    function: IrFunction | None = None
    for line in text.split("\n"):
        if function is None:
            if line.startswith("define "):
                function = _open_function(line)
                module.functions[function.name] = function
                module.items.append(function)
            else:
                module.items.append(line)
                _index_line(module, line)
        elif line[:2] == "  " and line[2] not in " ];" and function.blocks:  # nearly every line
            function.blocks[-1].instructions.append(line)
        elif line == "}":
            function = None
        else:
            _add_line(function, line)
    return module


def _is_typed(text: str) -> bool:
    """Whichever form comes first outside a string. A module without pointers passes for typed."""
    forms = (found[0] for found in re.finditer(r'"[^"\n]*"|\bptr\b(?<![%@.]ptr)(?![.:])|\*|^;.*', text, re.M))
    return next((form for form in forms if form in ("ptr", "*")), "*") == "*"


def _index_line(module: Module, line: str) -> None:
    name, equals, definition = line.partition(" = ")
    if not equals:
        return
    if name[0] == "!":
        module.metadata[name[1:]] = definition
    elif name[0] == "@":
        module.globals[unquote(name[1:])] = definition
    elif name[0] == "%":
        module.types[name] = definition.removeprefix("type ")
    elif name == "target triple":
        module.triple = definition.strip('"')
    elif name.startswith("attributes #"):
        module.attributes[name.removeprefix("attributes #")] = definition


def _open_function(heading: str) -> IrFunction:
    name = re.search(rf"@({NAME})\(", heading)
    if name is None:
        raise ValueError(f"no function name in {heading!r}")
    declared = split_list(heading, name.end())[0]
    parameters = [item.rsplit(" ", 1)[-1] for item in declared if item != "..."]
    return IrFunction(unquote(name[1]), heading, parameters, name.end())


def _add_line(function: IrFunction, line: str) -> None:
    if not line.strip() or line.lstrip().startswith(";"):
        return
    if line[0] != " " and (label := _LABEL.match(line)):
        function.blocks.append(IrBlock(label[1], line))
        return
    if not function.blocks:
        # An unnamed entry block takes the number after the unnamed parameters.
        function.blocks.append(IrBlock(str(sum(name[1:].isdigit() for name in function.parameters))))
    instructions = function.blocks[-1].instructions
    if line.startswith(("    ", "  ]")) and not line.startswith("    #dbg_"):
        instructions[-1] += " " + line.strip()  # the rest of a switch, invoke or landing pad
    else:
        instructions.append(line)
