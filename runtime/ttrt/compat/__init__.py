"""Upstream's Python API. `ttrt.binary`, `ttrt.runtime` and `ttrt.common` re-export it.

Only upstream's names are public. The handles' other attributes, such as `core`, are internal.
"""
