"""Host functions in the TTIR dialect, which run as the TTNN ops that compute the same."""

from ttrt.executor.host.ttir import rules, windows  # noqa: F401 (They fill in `RULES`.)
