"""Finds vLLM and llama.cpp, and gives the command lines that start them for this machine alone."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from scalejudge.analyzer.llm.adapters import Adapter
from scalejudge.analyzer.support import extras
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.settings import cache_folder

VLLM, LLAMA_CPP = ENGINES = "vllm", "llama.cpp"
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
_LISTS_GPUS = (("nvidia-smi", "--list-gpus"), ("rocm-smi", "--showid"))
_CONDA_PACKAGE = "--override-channels", "--channel", "conda-forge", "llama.cpp=*=cpu*"
_DOWNLOAD = """
import contextlib, sys, huggingface_hub
with contextlib.suppress(Exception):
    huggingface_hub.snapshot_download(sys.argv[1], allow_patterns=["*.safetensors", "*.json"])
"""
Address = int | Path  # a port on loopback, or a Unix socket
MayInstall = Callable[[str], bool]  # is given the question


@dataclass(frozen=True)
class ServerCommand:
    words: list[str]
    variables: dict[str, str]  # the key is here, since every user of the machine can read a command line


def has_gpu() -> bool:
    """A login node often has the vendor's tools and no device."""
    for words in _LISTS_GPUS if os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") else ():
        with suppress(OSError, subprocess.SubprocessError):
            listed = subprocess.run(words, capture_output=True, check=True, timeout=20).stdout
            if re.search(rb"^GPU[ \[]\d", listed, re.M):
                return True
    return False


def ask_on_terminal(question: str) -> bool:
    if not sys.stdin.isatty():
        return False
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def find(engine: str, may_install: MayInstall) -> str:
    """Its program. vLLM needs an older llvmlite than the wrappers do, so each has an environment apart."""
    home, name = cache_folder(engine), "vllm" if engine == VLLM else "llama-server"
    program, finished = home / "bin" / name, home / "installed"
    if found := shutil.which(name) or (finished.exists() and str(program)):
        return found
    caution, steps = "", list[Sequence[str | Path]]()
    if engine == VLLM:
        caution = "" if has_gpu() else " No GPU was found, and it needs one; llama.cpp does not."
        steps = [[sys.executable, "-m", "venv", home], [home / "bin" / "pip", "install", "vllm"]]
    elif conda := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None):
        steps = [[conda, "create", "--yes", "--quiet", "--prefix", home, *_CONDA_PACKAGE]]
    else:
        raise InputError(f"{name} is not on PATH, and neither is a conda that could get it from conda-forge")
    if not may_install(f"{name} is not on PATH.{caution} Install it in {home}?"):
        raise InputError(
            f"{name} is not on PATH; `scalejudge judge serve --engine {engine} --install` puts it in"
            f" {home}.{caution}"
        )
    for words in steps:
        if subprocess.run(words, stdout=sys.stderr, stdin=subprocess.DEVNULL).returncode:
            raise InputError(f"{engine} could not be installed in {home}, for the reason above")
    finished.touch()
    return str(program)


def vllm(program: str, model: str, adapter: Adapter | None, address: Address, key: str) -> ServerCommand:
    # Given the choice, small models write blanks until the token limit.
    grammar = json.dumps({"backend": "xgrammar", "disable_any_whitespace": True})
    words = [program, "serve", model, "--max-model-len", str(CONTEXT)]
    words += (
        ["--uds", str(address)] if isinstance(address, Path) else ["--host", HOST, "--port", str(address)]
    )
    words += ["--structured-outputs-config", grammar, "--generation-config", "vllm"]
    if not has_gpu():
        words.append("--no-enable-chunked-prefill")  # with it, the build for processors crashes
    if adapter:
        module = json.dumps({"name": adapter.name, "path": str(adapter.folder), "base_model_name": model})
        rank = next(rank for rank in _VLLM_RANKS if rank >= adapter.rank)
        words += ["--enable-lora", "--max-lora-rank", str(rank), "--lora-modules", module]
    # vLLM calls build tools that lie beside it.
    path = f"{Path(program).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    return ServerCommand(words, _VLLM_VARIABLES | {"PATH": path, "VLLM_API_KEY": key})


def download_for_vllm(program: str, model: str) -> None:
    """vLLM would do it silently. It also gives the better message if the model cannot be had."""
    python = Path(program).resolve().with_name("python")
    if python.exists() and not Path(model).exists():
        subprocess.run([python, "-c", _DOWNLOAD, model], stdout=sys.stderr, stdin=subprocess.DEVNULL)


def llama_cpp(program: str, model: str, adapter: Adapter | None, address: Address, key: str) -> ServerCommand:
    words = [program, "--alias", adapter.name if adapter else model, *weights_for_llama_cpp(model)]
    words += (
        ["--host", str(address)] if isinstance(address, Path) else ["--host", HOST, "--port", str(address)]
    )
    words += ["--parallel", str(_SLOTS), "--ctx-size", str(_SLOTS * CONTEXT)]
    words += ["--no-slots", "--cache-ram", "0"]
    if adapter:
        extras.require("gguf", "converting an adapter for llama.cpp")
        from scalejudge.analyzer.llm.conversion import adapter_file

        words += ["--lora", str(adapter_file(adapter))]
    return ServerCommand(words, {"LLAMA_API_KEY": key})


def weights_for_llama_cpp(model: str) -> list[str]:
    """The options that name them. A model in another format is fetched and converted, once."""
    if model.lower().endswith(".gguf"):
        if not Path(model).is_file():
            raise InputError(f"the model {model}: no such file")
        return ["--model", model]
    if re.search(r"-gguf(:\w+)?$", model, re.I) and not Path(model).exists():
        return ["--hf-repo", model]
    extras.require("gguf", f"converting {model} for llama.cpp")
    from scalejudge.analyzer.llm.conversion import model_file

    return ["--model", str(model_file(model))]


COMMANDS = {VLLM: vllm, LLAMA_CPP: llama_cpp}
