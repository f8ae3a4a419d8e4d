import pytest


@pytest.fixture(autouse=True)
def schema_cache(tmp_path_factory, monkeypatch):
    """Keeps compiled checkouts out of the user's own cache."""
    folder = tmp_path_factory.getbasetemp() / "schemas"
    monkeypatch.setattr("ttrt.formats.binaries.checkout.user_cache_path", lambda _: folder)
