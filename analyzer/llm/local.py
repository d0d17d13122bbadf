"""The server of `--llm local`. It starts at the first question that the cache cannot answer.

It listens on a Unix socket in a folder of its user alone. A key would not do, since some of vLLM's routes
ignore it.
"""

from __future__ import annotations

import atexit
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from scalejudge.analyzer.llm import engines, keys
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.settings import cache_folder, setting

MODEL = "HuggingFaceTB/SmolLM3-3B"  # the best of those in docs/evaluation.md
_WAIT = 3600  # seconds; vLLM compiles kernels as it starts
_LONGEST_FOLDER = 70  # the path of a socket has at most 107 bytes


class LocalServer:
    def __init__(self, model: str | None) -> None:
        self.model = model or MODEL
        self.engine = setting("llm_engine") or (engines.VLLM if engines.has_gpu() else engines.LLAMA_CPP)
        if self.engine not in engines.ENGINES:
            raise InputError(f"the setting llm_engine: {self.engine!r} is not {' or '.join(engines.ENGINES)}")
        self.key = keys.new()
        self._program = engines.find(self.engine, engines.ask_on_terminal)
        self._running = ExitStack()
        self._socket: Path | None = None

    def fetch_model(self) -> None:
        """With a progress bar. A command that has a time limit does this before its clock starts."""
        if self.engine == engines.LLAMA_CPP:
            engines.weights_for_llama_cpp(self.model)
        else:
            engines.download_for_vllm(self._program, self.model)

    def started(self) -> Path:
        """Its socket. Raises InputError."""
        if self._socket is None:
            atexit.register(self.stop)
            try:
                self._socket = self._start()
            except BaseException:
                self.stop()
                raise
        return self._socket

    def _start(self) -> Path:
        from scalejudge.analyzer.llm.server import serving

        self.fetch_model()
        is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER
        folder = tempfile.TemporaryDirectory(prefix="scalejudge-", dir=None if is_short else "/tmp")
        path = Path(self._running.enter_context(folder), "llm.sock")
        command = engines.COMMANDS[self.engine](self._program, self.model, None, path, self.key)
        log = cache_folder("logs") / f"server-{os.uname().nodename}-{os.getpid()}.log"
        print(f"scalejudge: starting {self.engine} with {self.model}; its log is {log}", file=sys.stderr)
        self._running.enter_context(serving(command, path, log, _WAIT))
        return path

    def stop(self) -> None:
        self._socket = None
        atexit.unregister(self.stop)
        self._running.close()
