"""A tensor's numbers as bytes. Masks are packed; everything else is copied as it lies in memory."""

import math
from typing import Any

import numpy as np
import torch

Spec = dict[str, Any]

_LENGTH = np.dtype("<u4")
_SMALLEST_PACKED = 64
_SMALLEST_LENT = 2**16


def pack(tensor: torch.Tensor, is_mask: bool) -> tuple[Spec, np.ndarray]:
    """A description of a plain tensor, and its bytes."""
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        raise TypeError("it is sparse, nested or quantised. Make it dense")
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    spec: Spec = {"dtype": str(tensor.dtype).removeprefix("torch."), "shape": list(tensor.shape)}
    if not tensor.numel():
        return spec, np.empty(0, np.uint8)
    if tensor.ndim >= 3 and not tensor.is_contiguous():
        interleaved = tensor.movedim(-3, -1)
        if interleaved.is_contiguous():
            tensor, spec["coding"] = interleaved, "interleaved"
    # as_strided, because the stride of a lone element may be anything, and view() minds.
    raw = tensor.contiguous().as_strided([tensor.numel()], [1]).view(torch.uint8).numpy()
    if is_mask and "coding" not in spec and tensor.itemsize <= 8:
        coding, packed = _smallest(raw.view(f"u{tensor.itemsize}"))
        if coding:
            return {**spec, "coding": coding}, packed
    return spec, raw


def unpack(spec: Spec, data: np.ndarray, lend: bool = False) -> torch.Tensor:
    """The inverse of ``pack``, as a copy. With ``lend``, a large one may be a view of ``data``."""
    dtype, shape, coding = getattr(torch, spec["dtype"]), spec["shape"], spec.get("coding")
    if not len(data):
        return torch.zeros(shape, dtype=dtype)
    if coding == "runs":
        count = len(data) // (dtype.itemsize + _LENGTH.itemsize)
        values, lengths = np.split(data, [count * dtype.itemsize])
        data = np.repeat(values.view(f"u{dtype.itemsize}"), lengths.view(_LENGTH))
    elif coding == "bits":
        data = np.unpackbits(data, count=math.prod(shape)).astype(f"u{dtype.itemsize}", copy=False)
    elif not lend or len(data) < _SMALLEST_LENT:
        data = data.copy()
    flat = torch.frombuffer(data, dtype=dtype)
    if coding == "interleaved":
        return flat.view(*shape[:-3], *shape[-2:], shape[-3]).movedim(-1, -3)
    return flat.view(shape)


def _smallest(values: np.ndarray) -> tuple[str | None, np.ndarray]:
    """Runs of equal values, or a bit for each value, whichever saves most."""
    if not _SMALLEST_PACKED <= len(values) <= np.iinfo(_LENGTH).max:
        return None, values
    changes = values[1:] != values[:-1]
    as_runs = (np.count_nonzero(changes) + 1) * (values.itemsize + _LENGTH.itemsize)
    if as_runs > len(values) / 8 and values.max() <= 1:
        return "bits", np.packbits(values)
    if as_runs >= values.nbytes:
        return None, values
    ends = np.append(np.flatnonzero(changes), len(values) - 1)
    lengths = np.diff(ends, prepend=-1).astype(_LENGTH)
    return "runs", np.concatenate([values[ends].view(np.uint8), lengths.view(np.uint8)])
