"""Upstream's `ttrt.common.run`."""

from ttrt.compat.common.api import Run

__all__ = ["Run"]
