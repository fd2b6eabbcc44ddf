import pytest

from chipless.machine import library


@pytest.fixture(scope="session")
def machine(run_folder):
    """The machine's native library, loaded."""
    library.machine(contents := library.machine_library().read_bytes())
    return contents
