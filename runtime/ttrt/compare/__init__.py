"""Judges results: metrics, the verdict, and the references."""
