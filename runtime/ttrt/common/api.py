"""Upstream's `ttrt.common.api`."""

from ttrt.compat.common.api import API

__all__ = ["API"]
