"""A real one-node Slurm for the tests. It listens on loopback only, and has its own munge key."""

import getpass
import ipaddress
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

PATH = os.environ["PATH"] + ":/usr/sbin"
CPUS = 4
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
MessageTimeout=60
ReturnToService=2
KillWait=2
EnforcePartLimits=ALL
NodeName={host} NodeAddr=127.0.0.1 CPUs={cpus} State=UNKNOWN
PartitionName=debug Nodes=ALL Default=YES MaxTime=60
PartitionName=closed Nodes=ALL State=DOWN
"""


def needs(*programs):
    """CI installs them with scripts/setup-cluster; elsewhere, a test without its program is skipped."""
    if missing := [name for name in programs if not shutil.which(name, path=PATH)]:
        pytest.skip(f"{missing[0]} is not installed; scripts/setup-cluster installs it")


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result


def _on_loopback():
    """Slurm listens on the address of the host's name. Gives that name, and a prefix for the daemons."""
    renamed = ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "-"]
    if shutil.which("unshare") and subprocess.run([*renamed, "true"], capture_output=True).returncode == 0:
        return "localhost", renamed
    name = socket.gethostname()
    if f"127.0.0.1 {name}" not in " ".join(Path("/etc/hosts").read_text().split()):
        pytest.skip("Slurm would listen beyond loopback: the host's name is not 127.0.0.1")
    return name.split(".")[0], []


def _free_ports():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


def listening(pid):
    """The addresses on which a process accepts TCP connections."""
    sockets = {os.path.realpath(path).rpartition("socket:")[2] for path in Path(f"/proc/{pid}/fd").iterdir()}
    tables = [path for name in ("tcp", "tcp6") if (path := Path("/proc/net", name)).exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {
        str(ipaddress.ip_address(bytes.fromhex(row[1].split(":")[0])[::-1]))
        for row in rows
        if row[3] == "0A" and f"[{row[9]}]" in sockets
    }


class Cluster:
    def __init__(self, home):
        self.env = {"SLURM_CONF": str(home / "slurm.conf"), "OMPI_MCA_btl": "self,vader"}

    def call(self, *words):
        return subprocess.run(words, env=os.environ | self.env, capture_output=True, text=True).stdout

    def jobs(self, states="all"):
        """Each as (number, name)."""
        return [line.split() for line in self.call("squeue", "-h", "-t", states, "-o", "%A %j").splitlines()]

    def cancel_all(self):
        self.call("scancel", "--me")
        wait_for(lambda: not self.jobs("pending,running,completing"))


@contextmanager
def slurm():
    needs("munged", "slurmctld", "slurmd", "sbatch")
    host, prefix = _on_loopback()
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))  # a short socket path
        (home / "spool").mkdir()
        (home / "key").write_bytes(os.urandom(128))
        (home / "key").chmod(0o400)
        settings = {"home": home, "host": host, "user": getpass.getuser(), "cpus": CPUS}
        (home / "slurm.conf").write_text(CONFIGURATION.format(ports=_free_ports(), **settings))
        cluster = Cluster(home)

        def start(*words):
            log = stack.enter_context(open(home / f"{words[0]}.log", "w"))
            environment = os.environ | cluster.env | {"PATH": PATH}
            daemon = subprocess.Popen([*prefix, *words], env=environment, stdout=log, stderr=log, cwd=home)
            stack.callback(daemon.wait)
            stack.callback(daemon.kill)
            return daemon

        files = [f"--{kind}-file={home}/{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files)
        wait_for((home / "munge.socket").exists)
        for name in ("slurmctld", "slurmd"):
            daemon = start(name, "-D")
            addresses = wait_for(lambda daemon=daemon: daemon.poll() is not None or listening(daemon.pid))
            assert addresses == {"127.0.0.1"}, (home / f"{name}.log").read_text()
        wait_for(lambda: "idle" in cluster.call("sinfo", "-h", "-o", "%T"))
        stack.callback(cluster.cancel_all)
        yield cluster
