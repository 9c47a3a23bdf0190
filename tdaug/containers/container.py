"""What a Sample and a Batch have in common.

The modules that do the work need both classes, so they are imported on first use.
"""

from collections.abc import Callable
from typing import Any

import torch


class Container:
    """Stacking, moving, pickling and mapping, for both containers."""

    @staticmethod
    def _join_or(
        otherwise: Callable[..., Any], func: Any, types: Any, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        if func is not torch.stack and func is not torch.cat:
            return otherwise(func, types, args, kwargs)
        from tdaug.containers import joining

        return (joining.stack if func is torch.stack else joining.cat)(*args, **kwargs)
