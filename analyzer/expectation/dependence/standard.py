"""The parts of C++'s library that are taken by their specification, and not by their code."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from scalejudge.passes.summary import Function

# Text and streams: their code is partly in headers and partly in libstdc++, and never bounds a loop.
STRINGS = re.compile(
    r"_ZNK?(Ss|So|Si|St(7__cxx11|3__1)?\d+(basic_(string|[io]?f?stream|[io]?stringstream|ios)"
    r"|ios_base|char_traits))|_ZSt(pl|eq|ne|lt|ls|rs|7getline)I.*(basic_string|basic_[io]stream)"
    r"|_ZNSt7__cxx11\d+(to_string|sto(i|l|ll|ul|ull|f|d))"
)
TEXT_TO_NUMBER = re.compile(r"_ZNSt7__cxx11\d+sto(i|l|ll|ul|ull|f|d)E")
SORTS = frozenset({"sort", "stable_sort", "sort_heap"})
REORDERS = frozenset(
    {"nth_element", "make_heap", "shuffle", "partition", "rotate", "remove", "remove_if", "unique"}
)
SEARCHES = frozenset({"find", "find_if", "find_if_not"})
BISECTIONS = frozenset({"lower_bound", "upper_bound", "binary_search"})
TREES = frozenset({"map", "set", "multimap", "multiset"})
TABLES = frozenset({"unordered_map", "unordered_set", "unordered_multimap", "unordered_multiset"})
_ITERATORS = re.compile(r"_Rb_tree_(const_)?iterator|_Node_(const_)?iterator")


class Standard(NamedTuple):
    owner: str  # the class, or "" for a free function
    name: str  # "new" for a constructor, and "delete" for a destructor
    arguments: str  # of the templates, as text

    @property
    def is_container(self) -> bool:
        return self.owner in TREES or self.owner in TABLES

    @property
    def is_iterator(self) -> bool:
        return _ITERATORS.fullmatch(self.owner) is not None


def standard(function: Function) -> Standard | None:
    return _parse(function.name) if function.role == "library" and function.name.startswith("std::") else None


@lru_cache(maxsize=1 << 14)
def _parse(qualified: str) -> Standard:
    plain = re.sub(r"operator(<<|>>|<=|>=|->|<|>)", "operator?", qualified)
    while (shorter := re.sub(r"<[^<>]*>", "", plain)) != plain:
        plain = shorter
    *scopes, name = (part.strip() for part in plain.split("::"))
    owner = "" if scopes[-1] in ("std", "__1", "__detail", "_V2", "__cxx11") else scopes[-1]
    name = "new" if name == owner else "delete" if name == "~" + owner else name
    return Standard(owner, name, qualified.partition("<")[2])
