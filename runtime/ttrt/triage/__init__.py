"""Narrow a failure down: to the stage that causes it, and to a few ops that show it."""
