"""Runs LLVM's SROA pass in llvmlite's library.

Importing llvmlite's Python classes takes longer than Clang takes for a small file, so the few functions that
are needed are called directly. They are those of the one minor version that pyproject.toml allows.
"""

from __future__ import annotations

import ctypes
import os
from functools import cache
from importlib.machinery import PathFinder


@cache
def library() -> ctypes.CDLL:
    package = PathFinder.find_spec("llvmlite")
    if package is None or package.origin is None:
        raise ImportError("llvmlite is not installed")
    return ctypes.CDLL(os.path.join(os.path.dirname(package.origin), "binding", "libllvmlite.so"))


def _call(name: str, *arguments: object) -> ctypes.c_void_p:
    function = getattr(library(), f"LLVMPY_{name}")
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))


def promote_to_registers(ir: str) -> str:
    """In a process of its own, so that a crash in LLVM costs a file its counters, and not the build."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        status = 1
        try:
            with open(writing, "wb") as pipe:
                try:
                    pipe.write(_promoted(ir))
                    status = 0
                except Exception as error:
                    pipe.write(str(error).encode(errors="replace"))
        finally:
            os._exit(status)
    os.close(writing)
    with open(reading, "rb") as pipe:
        text = pipe.read().decode(errors="replace")
    if os.waitpid(child, 0)[1]:
        raise ValueError(text.partition("\n")[0] or "LLVM crashed")
    return text


def _promoted(ir: str) -> bytes:
    text = ctypes.c_char_p()
    module = _call("ParseAssembly", _call("ContextCreate"), ir.encode(errors="replace"), ctypes.byref(text))
    if text.value:
        raise ValueError(f"LLVM cannot read the IR: {' '.join(text.value.decode(errors='replace').split())}")
    passes = _call("CreateNewModulePassManager")
    _call("module_AddSROAPass", passes)
    builder = _call("CreatePassBuilder", None, _call("CreatePipelineTuningOptions"))
    _call("RunNewModulePassManager", passes, module, builder)
    _call("PrintModuleToString", module, ctypes.byref(text))
    return text.value or b""
