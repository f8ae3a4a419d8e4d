"""Run Tenstorrent `.ttnn` programs on a simulated mesh, on any CPU.

__init__.pyi lists the public names. Each is imported on first use, so that reading a binary does
not import torch.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# Upstream's names are there on request, but not for `import *`.
__all__ = [name for name in __all__ if name not in ("API", "binary", "common", "runtime")]
