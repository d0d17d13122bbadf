import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_settings(tmp_path_factory):
    """The developer's settings must not reach the tests, nor the tests their cache."""
    with pytest.MonkeyPatch.context() as patch:
        for name in set(os.environ) - {
            "SCALEJUDGE_CLANG",
            "SCALEJUDGE_FLANG",
            "SCALEJUDGE_MPI",
            "SCALEJUDGE_MPIRUN",
        }:
            if name.startswith("SCALEJUDGE_"):
                patch.delenv(name)
        patch.setenv("SCALEJUDGE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
