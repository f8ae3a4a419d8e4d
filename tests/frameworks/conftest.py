import pytest

from ttrt import Error
from ttrt.stablehlo.extra import require_jax
from ttrt.stablehlo.plugin import installed_plugin


def _has_compiler():
    try:
        require_jax()
        return bool(installed_plugin())
    except Error:
        return False


collect_ignore_glob = [] if _has_compiler() else ["test_*.py"]


@pytest.fixture
def line_of(request):
    """`test_x.py:47`, for the line of the test's file that ends with a comment."""

    def find(comment):
        lines = request.path.read_text().splitlines()
        (number,) = (at for at, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))
        return f"{request.path.name}:{number}"

    return find
