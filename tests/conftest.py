import os

import pytest

# Set before JAX starts. Tests use one of these devices unless they ask for more.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "4"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache."""
    os.environ["SAMOSA_CACHE"] = str(tmp_path_factory.mktemp("cache"))
