"""Keeps a model server running: waits until it is ready, and leaves nothing of it behind."""

from __future__ import annotations

import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from scalejudge.analyzer.llm.engines import HOST, Address, ServerCommand
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.phrases import one_line
from scalejudge.analyzer.support.processes import Process, process_group

_TAIL_LINES = 15


def claim_port(port: int) -> int:
    """0 picks a free one. Checked first, so that another's server is never taken for ours."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except (OSError, OverflowError) as error:
            raise InputError(
                f"--port {port}: {getattr(error, 'strerror', error)}; 0 picks a free one"
            ) from None
        return int(probe.getsockname()[1])


def last_words(log: Path) -> str:
    lines = log.read_bytes()[-16000:].decode(errors="replace").splitlines()
    return "".join(f"\n  {one_line(line, 300)}" for line in lines[-_TAIL_LINES:]) + f"\nIts log is {log}"


@contextmanager
def serving(launch: ServerCommand, address: Address, log: Path, wait: float) -> Iterator[Process]:
    with ExitStack() as stack:
        try:
            log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            output = stack.enter_context(open(log, "wb"))
            process = stack.enter_context(
                process_group(launch.words, launch.variables, output, is_server=True)
            )
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None
        _wait_until_ready(process, address, log, wait)
        yield process


def _wait_until_ready(process: Process, address: Address, log: Path, wait: float) -> None:
    deadline = time.monotonic() + wait
    path, host = (str(address), HOST) if isinstance(address, Path) else (None, f"{HOST}:{address}")
    with httpx.Client(transport=httpx.HTTPTransport(uds=path), trust_env=False, timeout=5) as http:
        while process.poll() is None:
            with suppress(httpx.HTTPError):
                if http.get(f"http://{host}/health").is_success:
                    return
            if time.monotonic() > deadline:
                raise InputError(f"the server was not ready after {wait:g} s (--wait):{last_words(log)}")
            time.sleep(0.2)
    raise InputError(f"the server ended with status {process.returncode} as it started:{last_words(log)}")
