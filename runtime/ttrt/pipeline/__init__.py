"""Inputs, run and judge: one function makes one `Outcome`, and everything else only shows it."""
