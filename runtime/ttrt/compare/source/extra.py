"""JAX, which the extra `compile` brings."""

from ttrt.errors import Error

INSTALL = "install ttrt with its extra: pip install 'ttrt[compile]'"


def require_jax() -> None:
    """Import JAX for the CPU. Left alone, it would load the `tt` plugin and look for a card."""
    try:
        import jax
    except ImportError as error:
        raise Error(f"this needs JAX; {INSTALL}") from error
    if not jax.config.values["jax_platforms"]:
        jax.config.update("jax_platforms", "cpu")
