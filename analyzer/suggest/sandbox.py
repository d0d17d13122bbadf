"""Confines a trial with bubblewrap: it can read the machine, and write only its own folders."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

INSTALL = "apt-get install bubblewrap, or conda install -c conda-forge bubblewrap"
_TEMPORARY = Path("/tmp")
_MOST_SHOWN = 500  # entries of /tmp. Each is a mount
# With these, mpirun would reach for the allocation's other nodes; the rest are keys.
_HIDDEN_OFFLINE = ("SLURM_JOBID", "SLURM_JOB_ID", "PBS_JOBID", "SSH_AUTH_SOCK", "SCALEJUDGE_LLM_KEY")


def why_unavailable() -> str | None:
    if shutil.which("bwrap") is None:
        return f"bubblewrap is not installed ({INSTALL})"
    tried = subprocess.run(
        [*confinement([], [], None, True), "true"],
        capture_output=True,
        text=True,
        errors="replace",
        stdin=subprocess.DEVNULL,
    )
    return f"bubblewrap does not work here ({tried.stderr.strip()})" if tried.returncode else None


def confinement(
    writable: Sequence[Path], readable: Sequence[Path], temporary: Path | None, is_offline: bool
) -> tuple[str, ...]:
    """The words to put before a command. `temporary` serves as its /tmp, beside what is there already."""
    # Root would otherwise keep the right to mount the machine's folders anew.
    words = ["bwrap", "--die-with-parent", "--cap-drop", "ALL", "--unshare-pid", "--unshare-ipc"]
    words += ["--ro-bind", "/", "/", "--proc", "/proc"]
    if is_offline:  # nor does it get the devices, or the sockets of the machine's services
        words += ["--unshare-net", "--dev", "/dev", "--tmpfs", "/run"]
        words += [word for name in _HIDDEN_OFFLINE for word in ("--unsetenv", name)]
    else:
        words += ["--dev-bind", "/dev", "/dev", "--tmpfs", "/dev/shm"]
    if temporary:
        words += ["--bind", str(temporary), str(_TEMPORARY)]
        words += [word for path in islice(_shown(), _MOST_SHOWN) for word in ("--ro-bind-try", path, path)]
    words += [word for path in readable for word in ("--ro-bind", str(path), str(path))]
    words += [word for path in writable for word in ("--bind", str(path), str(path))]
    return (*words, "--")


def _shown() -> Iterator[str]:
    """The folders in /tmp, the newest first. Agents and terminals keep their sockets in some."""
    entries = []
    for entry in os.scandir(_TEMPORARY):
        with suppress(OSError):
            if entry.is_dir(follow_symlinks=False) and not any(map(Path.is_socket, Path(entry).iterdir())):
                entries.append((entry.stat().st_mtime, entry.path))
    return (path for _, path in sorted(entries, reverse=True))
