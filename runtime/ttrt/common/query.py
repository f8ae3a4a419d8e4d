"""Upstream's `ttrt.common.query`."""

from ttrt.compat.common.api import Query

__all__ = ["Query"]
