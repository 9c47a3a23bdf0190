"""Takes many small tensors to another device in one transfer."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

Ticket = Callable[[], Tensor]
"""Gives a tensor of a parcel, once that has been sent."""


def together(tensors: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    """Copies of tensors that are on one device, on another. Only a download waits for a GPU."""
    by_dtype: dict[torch.dtype, list[int]] = {}
    for i, tensor in enumerate(tensors):
        by_dtype.setdefault(tensor.dtype, []).append(i)
    if not by_dtype:
        return []
    dtypes = sorted(by_dtype, key=lambda dtype: -dtype.itemsize)  # which keeps each one aligned
    runs = [torch.cat([tensors[i].detach().reshape(-1) for i in by_dtype[d]]) for d in dtypes]
    flat = _sent(torch.cat([run.view(torch.uint8) for run in runs]), device)
    moved = list(tensors)
    for dtype, part in zip(dtypes, flat.split([run.nbytes for run in runs]), strict=True):
        places = by_dtype[dtype]
        run = part.view(dtype).clone()  # torch.save refuses one storage with several dtypes
        for i, piece in zip(places, run.split([tensors[i].numel() for i in places]), strict=True):
            moved[i] = piece.view(tensors[i].size())
    return moved


def _sent(flat: Tensor, device: torch.device) -> Tensor:
    if flat.is_cpu and device.type == "cuda":  # a copy from pageable memory may wait for the stream
        return flat.pin_memory().to(device, non_blocking=True)
    return flat.to(device)


class Parcel:
    """Collects the numbers that work on a device will need, before any of it starts."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._tensors: list[Tensor] = []

    def add(self, values: np.ndarray | Tensor, dtype: torch.dtype | None = None) -> Ticket:
        if isinstance(values, np.ndarray):
            values = torch.from_numpy(np.ascontiguousarray(values))
        place = len(self._tensors)
        self._tensors.append(values.to(dtype or values.dtype))
        return lambda: self._tensors[place]

    def send(self) -> None:
        self._tensors = together(self._tensors, self.device)
