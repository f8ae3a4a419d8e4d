import os

import pytest
from click.testing import CliRunner
from hypothesis import settings

from ttrt_cli.main import cli as group

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
os.environ["JAX_NUM_CPU_DEVICES"] = "8"  # JAX reads it once, and some tests shard over a mesh.


@pytest.fixture(autouse=True, scope="session")
def _own_compile_cache(tmp_path_factory):
    os.environ["TTRT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs `ttrt` in this process, in an empty folder, and requires an exit status of it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TTRT_SYSTEM", raising=False)

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(group, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke
