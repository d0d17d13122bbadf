"""`export` as an RO-Crate, read back by the rocrate package."""

import hashlib
import json
import zipfile

import pytest
from rocrate.rocrate import ROCrate
from synthetic import experiment
from toolchain import build_text, run, scalejudge
from troubled import PROGRAM

from scalejudge.analyzer import api
from scalejudge.analyzer.cli.main import main

SECRETS = {"API_TOKEN": "hunter2", "OMP_LICENSE_KEY": "hunter2", "UNLISTED": "hunter2"}


def values(entity, name):
    return {each["name"]: each["value"] for each in entity.get(name, [])}


def test_a_crate_tells_how_to_repeat_each_run(tmp_path):
    for words in (
        ["init"],
        ["-c", "user.name=t", "-c", "user.email=t@t.example", "commit", "--allow-empty", "-m", "t"],
    ):
        run("git", *words, cwd=tmp_path)
    binary = build_text(tmp_path, PROGRAM, "-O1")
    variables = SECRETS | {"OMP_PLACES": "cores", "PBS_JOBID": "77.server"}
    scalejudge(
        "run", "--param", "n=1,2", "-o", "my runs", "--", binary, "{n}", "a b", cwd=tmp_path, env=variables
    )
    licence = "https://spdx.org/licenses/CC0-1.0"
    assert (
        main(
            [
                "export",
                str(tmp_path / "my runs"),
                "-o",
                str(tmp_path / "crate"),
                "--format=ro-crate",
                "--license",
                licence,
            ]
        )
        == 0
    )

    crate = ROCrate(tmp_path / "crate")
    assert crate.root_dataset["license"].id == licence
    second = crate.get("#run-2")
    assert values(second, "object") == {"p": 1, "n": 2} and second["description"].endswith(" 2 'a b'")
    setup = values(second, "additionalProperty")
    assert (setup["OMP_PLACES"], setup["job"]) == ("cores", "77.server")
    assert {"MPI library", "CPU", "hosts", "binding"} <= setup.keys()
    (source,) = second["instrument"]["isBasedOn"]
    build = values(source, "additionalProperty")
    assert "clang" in build["compiler"] and "-O1" in build["flags"]
    assert build["commit"] == run("git", "rev-parse", "HEAD", cwd=tmp_path).stdout.strip()
    assert len(crate.data_entities) == 4
    for entity in crate.data_entities:
        assert hashlib.sha256(entity.source.read_bytes()).hexdigest() == entity["sha256"]
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / "crate").rglob("*.*"))
    assert api.load(tmp_path / "crate").points().tolist() == [[1, 1], [1, 2]]
    with pytest.raises(api.InputError, match="exists already"):
        api.export(api.load(tmp_path / "crate"), tmp_path / "my runs", "ro-crate")


def test_imported_data_goes_into_a_zip_with_a_warning(tmp_path):
    api.export(experiment({"f": {"time": "n"}}), tmp_path / "50% #1 é.txt")
    warnings = api.export(api.load(tmp_path / "50% #1 é.txt"), tmp_path / "crate.zip")
    assert warnings == ["these measurements record neither their build nor their machine"]
    assert ROCrate(tmp_path / "crate.zip").get("#run-1")["result"].source.read_text().startswith("PARAMETER")
    with zipfile.ZipFile(tmp_path / "crate.zip") as archive:
        root = next(
            e for e in json.loads(archive.read("ro-crate-metadata.json"))["@graph"] if e["@id"] == "./"
        )
    assert {"name", "description", "datePublished", "license"} <= root.keys()


def test_score_p_folders_keep_their_parameters(reference, tmp_path):
    original = api.load(reference("data/cube/scorep-blocks"))
    api.export(original, tmp_path / "crate", "ro-crate")
    assert api.load(tmp_path / "crate").points().tolist() == original.points().tolist()
