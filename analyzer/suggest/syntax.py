"""Clang's syntax tree of one C or C++ file, with source ranges, for the parts that lie in the source tree."""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from scalejudge.analyzer.suggest.edits import Edit, NoRewriteError, indent_at, source_of

FUNCTIONS = ("FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl")
CALLS = ("CallExpr", "CXXMemberCallExpr")
CASTS = ("CStyleCastExpr", "CXXStaticCastExpr", "CXXFunctionalCastExpr", "CXXReinterpretCastExpr")
UNWRITTEN = ("ImplicitCastExpr", "ExprWithCleanups", "MaterializeTemporaryExpr", "ConstantExpr")
_DECLARATION_ENDS = b"\n    },\n"
_FILE = re.compile(rb'"file": ("(?:[^"\\]|\\.)*"),\n')  # that of `includedFrom` is followed by no comma
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|/\*.*?\*/|//[^\n]*|[()\[\]{},]""", re.DOTALL)
_SECONDS = 300


class AstNode:
    def __init__(self, raw: dict[str, Any], parent: AstNode | None, unit: Unit) -> None:
        self.raw, self.parent, self.unit = raw, parent, unit
        self.kind: str = raw.get("kind", "")
        self.name: str = raw.get("name", "")
        self.opcode: str = raw.get("opcode", "")
        _, self.name_at, _ = unit.locate(raw.get("loc", {}))
        self.file, self.begin, _ = unit.locate(raw.get("range", {}).get("begin", {}))
        _, last, length = unit.locate(raw.get("range", {}).get("end", {}))
        self.end = last + length
        inner = [AstNode(each, self, unit) for each in raw.get("inner", ())]
        self.children = [each for each in inner if not each.kind.endswith(("Comment", "Attr"))]

    @property
    def source(self) -> str:
        """Of its whole file."""
        return self.unit.source(self.file) if self.file else ""

    @property
    def text(self) -> str:
        return self.source[self.begin : self.end]

    @property
    def spelled_type(self) -> str:
        return str(self.raw.get("type", {}).get("qualType", ""))

    @property
    def type(self) -> str:
        return str(self.raw.get("type", {}).get("desugaredQualType", self.spelled_type))

    @property
    def lines(self) -> range:
        return range(self.source.count("\n", 0, self.begin) + 1, self.source.count("\n", 0, self.end) + 2)

    @property
    def indent(self) -> str:
        return indent_at(self.source, self.begin)

    @property
    def bare(self) -> AstNode:
        """Without parentheses and implicit conversions."""
        return self.children[0].bare if self.kind in (*UNWRITTEN, "ParenExpr") and self.children else self

    @property
    def user(self) -> AstNode:
        """What is around it, past parentheses and implicit conversions."""
        return next(each for each in self.ancestors() if each.kind not in (*UNWRITTEN, "ParenExpr"))

    @property
    def declaration(self) -> AstNode | None:
        named = self.raw.get("referencedMemberDecl") or self.raw.get("referencedDecl", {}).get("id")
        return self.unit.by_id.get(named)

    @property
    def is_global(self) -> bool:
        """Of a declaration."""
        is_inside = any(each.kind in FUNCTIONS for each in self.ancestors())
        return self.kind in ("VarDecl", *FUNCTIONS) and (
            not is_inside or self.raw.get("storageClass") == "extern" or self.kind in FUNCTIONS
        )

    @property
    def callee(self) -> str:
        if self.kind not in (*CALLS, "CXXOperatorCallExpr"):
            return ""
        called = self.children[0].bare
        return str(called.name or called.raw.get("referencedDecl", {}).get("name", ""))

    @property
    def variable(self) -> AstNode | None:
        """The declaration behind `x`, `&x`, `x[i]`, `a.x`, `x + 1` or `x.data()`."""
        node = self.bare
        if node.kind == "DeclRefExpr" or (node.kind == "MemberExpr" and node.declaration):
            return node.declaration
        if node.kind == "CXXOperatorCallExpr":
            return node.children[1].variable
        is_offset = node.kind == "BinaryOperator" and node.type.endswith("*")
        leads_on = ("ArraySubscriptExpr", "UnaryOperator", "MemberExpr", "CXXMemberCallExpr", *CASTS)
        return node.children[0].variable if is_offset or node.kind in leads_on else None

    @property
    def statement_end(self) -> int:
        """With its semicolon, which the range of an expression leaves out."""
        closing = None if self.text.endswith((";", "}")) else re.match(r"\s*;", self.source[self.end :])
        return self.end + (closing.end() if closing else 0)

    @property
    def written_arguments(self) -> list[Edit]:
        """A call's, by its text. Clang places a macro inside another macro's argument at the outer name."""
        if not (opening := re.match(rf"{re.escape(self.callee)}\s*\(", self.text)):
            raise NoRewriteError(f"{self.callee} is called from inside the macro `{self.text}`")
        found, depth, start = [], 0, self.begin + opening.end()
        for token in _TOKEN.finditer(self.source, start):
            depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
            if depth < 0 or (depth == 0 and token[0] == ","):
                written = self.source[start : token.start()]
                begin = start + len(written) - len(written.lstrip())
                found.append(self.replaced(written.strip(), begin, begin + len(written.strip())))
                start = token.end()
            if depth < 0:
                break
        if len(found) != len(self.children) - 1:
            raise NoRewriteError(f"a macro stands for several arguments of {self.callee}")
        return found

    def walk(self) -> Iterator[AstNode]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)

    def ancestors(self) -> Iterator[AstNode]:
        node = self.parent
        while node:
            yield node
            node = node.parent

    def holds(self, other: AstNode) -> bool:
        return other is self or self in other.ancestors()

    def replaced(self, text: str, begin: int | None = None, end: int | None = None) -> Edit:
        if self.file is None:
            raise NoRewriteError("it would change a file outside the source tree")
        return Edit(self.file, self.begin if begin is None else begin, self.end if end is None else end, text)

    def preceded(self, text: str) -> Edit:
        return self.replaced(text, end=self.begin)


def _declarations(stream: IO[bytes]) -> Iterator[bytes]:
    """Each one at the top level. With C++'s headers, the whole dump is too large to parse."""
    pending, is_first = b"", True
    while chunk := stream.read(max(1 << 22, len(pending))):
        *whole, pending = (pending + chunk).split(_DECLARATION_ENDS)
        for each in whole:
            yield (each.partition(b'"inner": [')[2] if is_first else each) + b"}"
            is_first = False
    yield pending.rpartition(b"]")[0]


class Unit:
    def __init__(self, command: Sequence[str], directory: Path, tree: Path) -> None:
        self._directory, self._tree = directory, tree
        self._file: Path | None = None  # Clang names a file only where it changes
        self._sources: dict[Path, str] = {}
        self._own: dict[str, Path | None] = {}
        self.is_cpp = "--driver-mode=g++" in command or not command[-1].endswith(".c")
        self.file = self._in_tree(command[-1])
        self.root = AstNode({}, None, self)
        words = ["timeout", str(_SECONDS), *command, "-w", "-fsyntax-only", "-Xclang", "-ast-dump=json"]
        with subprocess.Popen(
            words, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as clang:
            assert clang.stdout is not None
            for text in _declarations(clang.stdout):
                names = [json.loads(name.decode(errors="replace")) for name in _FILE.findall(text)]
                if self._file or any(map(self._in_tree, set(names))):
                    try:
                        node = AstNode(json.loads(text.decode(errors="replace")), self.root, self)
                    except (RecursionError, ValueError):
                        continue
                    if node.file:
                        self.root.children.append(node)
                if names:
                    self._file = self._in_tree(names[-1])
        if clang.returncode:
            raise NoRewriteError(f"Clang cannot read {command[-1]}")

    def _in_tree(self, name: str) -> Path | None:
        if name not in self._own:
            path = Path(os.path.realpath(self._directory / name))
            self._own[name] = path if path.is_relative_to(self._tree) and path.is_file() else None
        return self._own[name]

    def locate(self, place: dict[str, Any]) -> tuple[Path | None, int, int]:
        """The file, the offset and the token's length. For a macro, where it is used."""
        if "expansionLoc" in place:
            spelled, used = self.locate(place["spellingLoc"]), self.locate(place["expansionLoc"])
            return spelled if place["expansionLoc"].get("isMacroArgExpansion") and spelled[0] else used
        if "file" in place:
            self._file = self._in_tree(place["file"])
        return (self._file, place["offset"], place["tokLen"]) if "offset" in place else (None, 0, 0)

    def source(self, file: Path) -> str:
        if file not in self._sources:
            self._sources[file] = source_of(file)
        return self._sources[file]

    @cached_property
    def nodes(self) -> list[AstNode]:
        return [node for node in self.root.walk() if node.file]

    @cached_property
    def by_id(self) -> dict[str, AstNode]:
        return {node.raw["id"]: node for node in self.nodes if node.kind.endswith("Decl")}

    def uses(self, declaration: AstNode) -> list[AstNode]:
        return self._uses.get(declaration, [])

    @cached_property
    def _uses(self) -> dict[AstNode | None, list[AstNode]]:
        found: dict[AstNode | None, list[AstNode]] = {}
        for node in self.nodes:
            found.setdefault(node.declaration, []).append(node)
        return found

    def namesakes(self, declaration: AstNode) -> list[AstNode]:
        """Its own declarations of a global, function or field, which may be another unit's."""
        place, symbol = (declaration.file, declaration.name_at), declaration.raw.get("mangledName")
        is_linked = symbol and (declaration.unit is self or declaration.raw.get("storageClass") != "static")
        return [
            each
            for each in self.by_id.values()
            if each.kind == declaration.kind
            and (
                (each.file, each.name_at) == place
                or (is_linked and each.is_global and each.raw.get("mangledName") == symbol)
            )
        ]

    def function_at(self, file: Path, line: int) -> AstNode | None:
        defined = (
            node
            for node in self.nodes
            if node.kind in FUNCTIONS
            and node.file == file
            and any(child.kind == "CompoundStmt" for child in node.children)
        )
        around = [node for node in defined if line in node.lines]
        # A template's instances follow it, and only they have types.
        return [node for node in around if node.name_at == around[0].name_at][-1] if around else None
