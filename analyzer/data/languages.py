"""The language of a source file, by its suffix."""

from __future__ import annotations

from pathlib import PurePath

_FIXED_FORM = (".f", ".for", ".ftn", ".f77")
_FORTRAN = (*_FIXED_FORM, ".f90", ".f95", ".f03", ".f08")
_C = (".c", ".cc", ".cpp", ".cxx", ".c++", ".h", ".hh", ".hpp", ".hxx", ".inc")


def is_fortran(file: PurePath) -> bool:
    return file.suffix.lower() in _FORTRAN


def is_fixed_form(file: PurePath) -> bool:
    return file.suffix.lower() in _FIXED_FORM


def is_source(file: PurePath) -> bool:
    return file.suffix.lower() in (*_C, *_FORTRAN)
