"""The git commit that a source file was compiled at, read from the files since starting git is slow."""

from __future__ import annotations

import os
import re


def _text(*parts: str) -> str:
    try:
        with open(os.path.join(*parts), encoding="utf-8", errors="replace") as file:
            return file.read().strip()
    except (OSError, ValueError):
        return ""


def checked_out_commit(source: str) -> str:
    """Empty outside a repository. Edits since that commit show in the summary's checksums."""
    directory = os.path.dirname(os.path.realpath(source))
    while not os.path.exists(git := os.path.join(directory, ".git")):
        if directory == (directory := os.path.dirname(directory)):
            return ""
    if os.path.isfile(git):  # a worktree or a submodule
        git = os.path.join(directory, _text(git).removeprefix("gitdir: "))
    head, shared = _text(git, "HEAD"), os.path.join(git, _text(git, "commondir"))
    if head.startswith("ref: "):
        packed = re.search(rf"^(\w+) {re.escape(head[5:])}$", _text(shared, "packed-refs"), re.MULTILINE)
        head = _text(shared, head[5:]) or (packed[1] if packed else "")
    return head if re.fullmatch(r"[0-9a-f]{40,64}", head) else ""
