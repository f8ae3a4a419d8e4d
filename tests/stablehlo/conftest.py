from ttrt import Error
from ttrt.stablehlo.extra import require_jax
from ttrt.stablehlo.plugin import installed_plugin

try:
    require_jax()
    installed_plugin()
except Error:
    collect_ignore_glob = ["test_*.py"]
