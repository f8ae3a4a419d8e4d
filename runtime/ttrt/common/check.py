"""Upstream's `ttrt.common.check`."""

from ttrt.compat.common.api import Check

__all__ = ["Check"]
