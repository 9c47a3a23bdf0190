"""How every kernel is handed to numba."""

from collections.abc import Callable
from typing import Any


def compiled(
    decorator: Callable[..., Any], function: Any, *args: Any, on_disk: bool = True, **options: Any
) -> Any:
    """``decorator(*args, **options)(function)``, cached on disk if any folder can be written."""
    try:
        return decorator(*args, cache=on_disk, error_model="numpy", **options)(function)
    except RuntimeError as error:
        if "no locator available" not in str(error):
            raise
        return decorator(*args, error_model="numpy", **options)(function)


def jit(function: Callable[..., Any]) -> Any:
    """Compile a function of arrays and numbers on its first call.

    It keeps the GIL: these run for microseconds, and getting it back from a thread takes longer.
    """
    import numba

    return compiled(numba.njit, function)
