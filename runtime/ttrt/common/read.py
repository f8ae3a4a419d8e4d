"""Upstream's `ttrt.common.read`."""

from ttrt.compat.common.api import Read

__all__ = ["Read"]
