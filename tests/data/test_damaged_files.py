"""A stored file that does not fit its format is refused with the file, the field and the cause."""

import json
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from scalejudge.analyzer.data.campaign_record import read_record
from scalejudge.analyzer.data.failures import read_failures
from scalejudge.analyzer.data.network import read_network
from scalejudge.analyzer.profiles.native import read_profile
from scalejudge.analyzer.support.errors import InputError

HERE = Path(__file__).parent
NETWORK, CAMPAIGN, STUDY = "version-1/network.json", "version-1/campaign.json", "version-2/study.json"
PROFILE = "version-2/p=2.n=40.r1.sjprofile"
READERS = {
    NETWORK: lambda path: read_network(str(path)),
    CAMPAIGN: lambda path: read_record(path.parent),
    STUDY: lambda path: read_failures(path.parent),
    PROFILE: lambda path: read_profile(path).run.wall_time,
}
ABSENT = object()


@pytest.mark.parametrize(
    ("sample", "field", "value", "cause"),
    [
        (NETWORK, ["latency"], 0, "latency must be a number above 0"),
        (NETWORK, ["bandwidth"], float("inf"), "bandwidth must be finite"),
        (NETWORK, ["bandwidth"], ABSENT, "it has no field 'bandwidth'"),
        (NETWORK, ["block"], "1ns", "block must be a number or null, not text"),
        (NETWORK, ["collectives"], [], "collectives must be an object, not a list"),
        (CAMPAIGN, ["command", 1], 3, "command[1] must be text, not a whole number"),
        (CAMPAIGN, ["version"], 2, "campaign format 2 needs a newer scalejudge"),
        (STUDY, ["failed", 0, "kind"], "melted", "failed[0].kind has the unknown value 'melted'"),
        (PROFILE, ["regions", 1, "time", 2], -1, "regions[1].time[2] must be a number, at least 0"),
        (PROFILE, ["regions", 1, "time", 2], float("nan"), "regions[1].time[2] must be a number, at least 0"),
        (PROFILE, ["regions", 1, "visits"], [1], "regions[1].visits must be a list of length 4"),
        (PROFILE, ["per_rank", 0, "blocks"], ABSENT, "per_rank[0] has no field 'blocks'"),
        (PROFILE, ["per_rank", 0, "run_delay"], 1, "1 of 2 ranks lack a measurement"),
    ],
)
def test_the_field_at_fault_is_named(tmp_path, sample, field, value, cause):
    document, path = json.loads((HERE / sample).read_text()), tmp_path / Path(sample).name
    holder = reduce(getitem, field[:-1], document)
    if value is ABSENT:
        del holder[field[-1]]
    else:
        holder[field[-1]] = value
    path.write_text(json.dumps(document))
    with pytest.raises(InputError) as refusal:
        READERS[sample](path)
    assert str(refusal.value).startswith(f"{path}: ")
    assert cause in str(refusal.value)


@pytest.mark.parametrize("sample", READERS)
def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path, sample):
    path = Path(shutil.copy(HERE / sample, tmp_path))
    plain = READERS[sample](path)
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert READERS[sample](path) == plain


def test_a_command_that_is_not_utf_8_is_kept(tmp_path):
    (tmp_path / "campaign.json").write_text(json.dumps({"version": 1, "command": ["./caf\udce9"]}))
    assert read_record(tmp_path)["command"] == ["./caf\udce9"]
