"""Applies every rule to one log.

When each finding is raised, and the time that it puts at stake:

- `small-reads`, `small-writes`: a tenth of a file's requests reach the file system below 1 MiB; their fixed
  cost, taken as that of moving 256 KiB.
- `misaligned-reads`, `misaligned-writes`: a tenth start off the file system's boundaries. Requests that
  tile a stripe, such as 4 KiB after 4 KiB, cross none and do not count; their time; of long requests, only
  the ends.
- `random-reads`, `random-writes`: a fifth go back to an earlier offset; their time, twice over, since in a
  random order half go forward.
- `repetitive-reads`: 1.5 times more is read than the file holds or was written, by one rank or by many; the
  time of the repeats.
- `high-metadata-load`: opens, stats and seeks take a quarter of the I/O time; that time.
- `shared-file`: several ranks move data through one file, other than collectively; the file's time.
- `no-collective-reads`, `no-collective-writes`: independent MPI-IO calls move half of a shared file's
  bytes; their time.
- `multi-process-without-mpi`: several ranks move data, and under a tenth goes through MPI-IO; the time in
  shared files and small requests.
- `low-level-library-reads`, `low-level-library-writes`: 8 MiB, and a tenth of the bytes or the time, go
  through STDIO; its time.
- `rank-imbalance`: the slowest rank takes 1.5 times the mean. Aggregators count only if there is less than
  one for 256 ranks; its lead, as a share of its own time.
- `server-imbalance`: one OST carries twice its share of what the job could spread, or is three times slower
  than the others; what an even load would save.

A finding must also matter. It needs 1% of the I/O time, or a tenth of the bytes and 0.1% of the time; and
it needs 1 MiB, or to hold ranks up for 0.1 s and 1% of the run. So a few bytes of logging are no finding.
The first three rows need 100 requests.
"""

from __future__ import annotations

from scalejudge.analyzer.darshan import balance, interfaces, patterns
from scalejudge.analyzer.darshan.summaries import summaries
from scalejudge.analyzer.data.io_report import LogReport
from scalejudge.analyzer.profiles.darshan.log import Log
from scalejudge.analyzer.profiles.darshan.usage import DIRECTIONS, Layer, Usage
from scalejudge.analyzer.support.units import duration, percent, size, whole

_EACH_WAY = (
    patterns.small_requests,
    patterns.misaligned_requests,
    patterns.random_requests,
    interfaces.no_collective,
    interfaces.low_level_library,
)
_ONCE = (
    patterns.repeated_reads,
    interfaces.metadata_load,
    balance.server_imbalance,
    balance.rank_imbalance,
    interfaces.shared_file,
    interfaces.without_mpi,
)
_OTHER_IO = ("DFS", "DAOS", "MDHIM")  # may hold I/O that no module that is read has seen
_MINOR_SHARE = 0.02


def examine(log: Log) -> LogReport:
    usage = Usage(log)
    found = [rule(usage, way) for rule in _EACH_WAY for way in DIRECTIONS] + [rule(usage) for rule in _ONCE]
    findings = sorted(filter(None, found), key=lambda finding: -finding.share)
    seconds = float(balance.RankLoad(usage).seconds.max())
    seconds = max(seconds, usage.total_seconds / log.ranks)
    job = {"command": log.command, "id": log.job, "ranks": log.ranks, "run_time": log.run_time}
    job |= {"io_time": round(seconds, 6), "bytes": round(usage.total_bytes)}
    overview, warnings = _overview(usage, seconds), list(log.warnings)
    if log.partial:
        warnings.append(
            f"the data are incomplete: Darshan ran out of room for {', '.join(dict.fromkeys(log.partial))}, "
            "so totals are too low and findings may be missing. Raise DARSHAN_MODMEM, and MAX_RECORDS in its "
            "configuration"
        )
    if wrapped := log.wrapped:
        warnings.append(
            f"{' and '.join(wrapped)} overflowed, so totals are too low and findings may be missing"
        )
    if unclear := sum((usage.maybe_collective(way) * (usage.mpi.sharers > 1)).sum() for way in DIRECTIONS):
        warnings.append(
            f"the log does not tell whether its {whole(unclear, 'non-blocking call')} on shared files are"
            " collective; they are taken to be"
        )
    if seconds > 1.1 * log.run_time + 1:
        warnings.append(
            "one rank's I/O times add up to more than the run, as they do when threads wait side by side, "
            "on pipes for example; such waits may cost nothing"
        )
    if unread := [module for module in log.unread if module in _OTHER_IO or module.startswith("<")]:
        warnings.append(f"the data of {', '.join(unread)} are not read, so findings may be missing")
    if usage.total_bytes and not usage.total_seconds:
        warnings.append("the log holds no times, so shares are of the bytes")
    if not any(len(records.files) for records in log.modules.values()) and not (log.partial or log.unread):
        warnings.append("there was no I/O: the log holds no records")
    return LogReport(log.path, job, overview, list(summaries(usage)), findings, bool(log.partial), warnings)


def _overview(usage: Usage, seconds: float) -> str:
    log = usage.log
    job = f"{whole(log.ranks, 'rank')} ran for {duration(log.run_time)}"
    layers = [Layer(log, module) for module in log.modules]
    if not any(layer.moved.any() or layer.record_metadata.any() for layer in layers):
        if log.partial or log.unread or log.layouts:
            layouts = ["LUSTRE"] if log.layouts else []
            others = ", ".join(dict.fromkeys([*log.partial, *log.unread, *layouts]))
            return f"{job}. Nothing can be said of the I/O: the log has no counters to read, only {others}."
        return f"{job}, and there was no I/O."
    moved = usage.total_bytes or sum(layer.moved.sum() for layer in layers)
    amount = f"at least {size(moved)}" if log.partial else size(moved)
    told = f"{job} and moved {amount}."
    if not (seconds and log.run_time > 0):
        return told
    share = min(seconds / log.run_time, 1.0)
    minor = " There is little to gain from it." if share < _MINOR_SHARE and not log.partial else ""
    return f"{told} I/O takes {duration(seconds)} on the slowest rank, {percent(share)} of the run.{minor}"
