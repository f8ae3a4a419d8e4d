"""Upstream's `ttrt.common.perf`."""

from ttrt.compat.common.api import Perf

__all__ = ["Perf"]
