"""Cases that real ttnn ran on a simulated chip. Importing a module adds its own to CASES."""

from . import later, meanings, transformers  # noqa: F401
