"""A study's runs on this machine: under mpirun while each rank has a core, and emulated beyond."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from scalejudge.analyzer.campaign.emulation import Emulator
from scalejudge.analyzer.campaign.folder import Campaign
from scalejudge.analyzer.campaign.rendezvous import waiting_sends
from scalejudge.analyzer.campaign.runner import Launcher, run_job
from scalejudge.analyzer.data.failures import FailedRun
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.mpirun import Mpirun

MOST_REAL_RANKS = 256  # that mpirun is asked to start on shared cores


class Switching:
    """The program is blamed for a failure under the emulator only where the emulator is above doubt."""

    def __init__(
        self, find_emulator: Callable[[Job], Emulator], cores: int, tell: Callable[[str], None]
    ) -> None:
        self._find_emulator, self._cores, self._tell = find_emulator, cores, tell
        self._has_emulated = False
        self.gave_up: str | None = None  # why no further run is emulated

    @cached_property
    def _mpirun(self) -> Mpirun:
        return Mpirun.find()

    def run(self, campaign: Campaign, job: Job, timeout: float) -> FailedRun | None:
        def under(launcher: Launcher | None) -> FailedRun | None:
            if launcher is None:
                return FailedRun(job.name, job.point, "emulator", self.gave_up or "")
            failure = run_job(campaign, launcher, job, timeout)
            return failure and campaign.failure(job, failure)

        if job.ranks * (job.threads or 1) <= self._cores:
            real = under(self._mpirun)
            if real is None or real.kind != "timeout" or (emulator := self._emulator(job)) is None:
                return real
            emulated = under(emulator)
            campaign.profile(job).unlink(missing_ok=True)
            return emulated if emulated and emulated.kind == "deadlock" else real

        if (emulated := under(self._emulator(job))) is None:
            self._has_emulated = True
            return None
        if emulated.kind == "emulator":
            self._give_up(emulated.cause)
        if job.ranks > MOST_REAL_RANKS or not self._is_doubtful(emulated):
            return emulated
        if (real := under(self._mpirun)) is None:
            self._give_up(f"{job.name} works under mpirun, but not in the emulator ({emulated.cause})")
        return real

    def deadlock_at_target(self, campaign: Campaign, report: Report, timeout: float) -> FailedRun | None:
        """`campaign` has a job whose program is built."""
        emulator = self._emulator(campaign.jobs[0])
        if (
            emulator is None
            or report.at is None
            or not (sends := waiting_sends(report, emulator.eager_limit))
        ):
            return None
        job = campaign.recipe.job(sends.run.point, 0)  # no repetition has that number
        failure = run_job(campaign, replace(emulator, waiting_sends=sends.least_bytes), job, timeout)
        campaign.profile(job).unlink(missing_ok=True)
        if failure is None or failure.kind != "deadlock":
            return None
        cause = (
            f"at these sizes a send passes {emulator.eager_limit:,} bytes, and waits for its receive;"
            f" made to wait so on {job.ranks} ranks, {failure.cause}"
        )
        failed = campaign.failure(job, failure._replace(cause=cause))
        return replace(failed, name=Job(report.at, 1, ()).name, point=dict(report.at))

    def _is_doubtful(self, failure: FailedRun) -> bool:
        return failure.kind in ("emulator", "crash") or (
            failure.kind in ("exit", "timeout") and not self._has_emulated
        )

    def _emulator(self, job: Job) -> Emulator | None:
        try:
            return None if self.gave_up else self._find_emulator(job)
        except InputError as error:
            self._give_up(str(error))
            return None

    def _give_up(self, reason: str) -> None:
        if self.gave_up is None:
            self.gave_up = reason
            self._tell(f"Going on under mpirun, with at most {MOST_REAL_RANKS} ranks, since {reason}")
