"""Stands in for upstream's native bindings, which its builder and chisel import by this name.

If the real bindings are anywhere on the path, they are loaded instead. This is one file and not a
package, because Python prefers an extension to a file in the same folder, but not to a package.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

_specs = (PathFinder.find_spec(__name__, [folder]) for folder in sys.path)
_real = next((s for s in _specs if s and s.origin and Path(s.origin).suffix != ".py"), None)

if _real and _real.loader:
    sys.modules[__name__] = _module = module_from_spec(_real)
    _real.loader.exec_module(_module)
else:
    from ttrt import binary, runtime

    sys.modules[f"{__name__}.binary"] = binary
    sys.modules[f"{__name__}.runtime"] = runtime
    sys.modules[f"{__name__}.runtime.test"] = runtime.test
