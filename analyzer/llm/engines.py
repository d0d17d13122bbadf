"""The command lines that start vLLM and llama.cpp on this machine, for this machine alone."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from scalejudge.analyzer.llm.adapters import Adapter
from scalejudge.analyzer.llm.endpoint import KEY_VARIABLE
from scalejudge.analyzer.support import extras
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.settings import cache_folder

HOST = "127.0.0.1"
CONTEXT = 4096  # tokens: the default budget, the longest answer, and room for a larger budget
_SLOTS = 4
_VLLM_RANKS = (8, 16, 32, 64, 128, 256, 512)  # the limits on an adapter's rank that vLLM accepts
_VLLM_VARIABLES = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_HOST_IP": HOST,
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
_WITHOUT_GPU = "Without a GPU, use --engine llama.cpp"


@dataclass(frozen=True)
class ServerCommand:
    words: list[str]
    variables: dict[str, str]


def _key_as(variable: str) -> dict[str, str]:
    """Every user of the machine can read a command line, but not an environment."""
    return {variable: key} if (key := os.environ.get(KEY_VARIABLE, "").strip()) else {}


def vllm(program: str, model: str, adapter: Adapter | None, port: int) -> ServerCommand:
    # Given the choice, small models write blanks until the token limit.
    grammar = json.dumps({"backend": "xgrammar", "disable_any_whitespace": True})
    words = [program, "serve", model, "--host", HOST, "--port", str(port), "--max-model-len", str(CONTEXT)]
    words += ["--structured-outputs-config", grammar, "--generation-config", "vllm"]
    if adapter:
        module = json.dumps({"name": adapter.name, "path": str(adapter.folder), "base_model_name": model})
        rank = next(rank for rank in _VLLM_RANKS if rank >= adapter.rank)
        words += ["--enable-lora", "--max-lora-rank", str(rank), "--lora-modules", module]
    # vLLM calls build tools that lie beside it.
    path = f"{Path(program).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    return ServerCommand(words, _VLLM_VARIABLES | {"PATH": path} | _key_as("VLLM_API_KEY"))


def find_vllm(may_install: Callable[[str], bool]) -> str:
    """It needs an older llvmlite than the wrappers do, so it gets an environment of its own."""
    home = cache_folder("vllm")
    program, finished = home / "bin" / "vllm", home / "installed"
    if found := shutil.which("vllm") or (finished.exists() and str(program)):
        return found
    has_gpu = any(map(shutil.which, ("nvidia-smi", "rocm-smi")))
    caution = "" if has_gpu else f" No GPU was found, and it needs one. {_WITHOUT_GPU}."
    if not may_install(f"vllm is not on PATH.{caution} Install the official package (several GB) in {home}?"):
        raise InputError(f"vllm is not on PATH; --install puts it in {home}. {_WITHOUT_GPU}")
    for words in ([sys.executable, "-m", "venv", home], [home / "bin" / "pip", "install", "vllm"]):
        if subprocess.run(words, stdout=sys.stderr, stdin=subprocess.DEVNULL).returncode:  # type: ignore[arg-type]
            raise InputError(f"vLLM could not be installed in {home}, for the reason above")
    finished.touch()
    return str(program)


def llama_cpp(model: str, adapter: Adapter | None, port: int) -> ServerCommand:
    program = shutil.which("llama-server")
    if program is None:
        raise InputError(
            "llama-server is not on PATH. conda-forge has it: micromamba install -c conda-forge llama.cpp"
        )
    words = [program, "--host", HOST, "--port", str(port), "--alias", adapter.name if adapter else model]
    words += [
        "--parallel",
        str(_SLOTS),
        "--ctx-size",
        str(_SLOTS * CONTEXT),
        "--no-slots",
        "--cache-ram",
        "0",
    ]
    if model.lower().endswith(".gguf"):
        if not Path(model).is_file():
            raise InputError(f"--model {model}: no such file")
        words += ["--model", model]
    elif re.search(r"-gguf(:\w+)?$", model, re.I) and not Path(model).exists():
        words += ["--hf-repo", model]
    else:
        extras.require("gguf", f"converting {model} for llama.cpp")
        from scalejudge.analyzer.llm.conversion import model_file

        words += ["--model", str(model_file(model))]
    if adapter:
        extras.require("gguf", "converting an adapter for llama.cpp")
        from scalejudge.analyzer.llm.conversion import adapter_file

        words += ["--lora", str(adapter_file(adapter))]
    return ServerCommand(words, _key_as("LLAMA_API_KEY"))
