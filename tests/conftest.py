import hashlib
import os

import pytest
from hypothesis import HealthCheck, settings

from chipless import ascend

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def run_folder(tmp_path_factory):
    """One folder, and one cold build cache, that all parallel test processes share."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CHIPLESS_CACHE", str(shared / "cache"))
        yield shared


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The path of a kernel.cpp with this text."""
    sources = tmp_path_factory.mktemp("kernels")

    def save(text):
        path = sources / hashlib.sha256(text.encode()).hexdigest()[:16] / "kernel.cpp"
        if not path.exists():
            path.parent.mkdir()
            path.write_text(text, encoding="utf-8")
        return path

    return save


@pytest.fixture(scope="session")
def build(saved):
    """Load an Ascend kernel from its source text."""
    return lambda text, name=None, **options: ascend.load(saved(text), name, **options)
