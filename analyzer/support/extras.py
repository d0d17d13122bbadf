"""Heavy libraries are extras: imported late, with advice where one is missing."""

from __future__ import annotations

from importlib.util import find_spec

from scalejudge.analyzer.support.errors import InputError

_MODULES = {
    "io": ("darshan",),
    "ask": ("fastembed", "faiss", "pypdf"),
    "train": ("torch", "transformers", "peft"),
    "gguf": ("gguf", "huggingface_hub"),
}


def installing(extra: str) -> str:
    """By its path, since the name on an index may be a stranger's."""
    return f'in scalejudge\'s source folder, run pip install ".[{extra}]"'


def require(extra: str, purpose: str) -> None:
    if missing := [name for name in _MODULES[extra] if find_spec(name) is None]:
        raise InputError(f"{purpose} needs {', '.join(missing)}: {installing(extra)}")
