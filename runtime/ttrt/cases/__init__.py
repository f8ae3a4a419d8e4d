"""Saved cases and suites of them."""
