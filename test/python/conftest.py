import os

import pytest

# Four devices, for the tests of sharding. JAX reads this when it is imported.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
# A real driver would keep the simulated one from loading.
os.environ["JAX_PLATFORMS"] = "cpu"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache of compiled steps."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FP8_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
