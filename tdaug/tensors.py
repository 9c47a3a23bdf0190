"""Facts about a tensor, read past the slow properties that tv_tensors put over them."""

from collections.abc import Callable

import torch

shape_of: Callable[[torch.Tensor], torch.Size] = torch.Tensor.shape.__get__  # type: ignore
dtype_of: Callable[[torch.Tensor], torch.dtype] = torch.Tensor.dtype.__get__  # type: ignore
