"""The steps of a colour pass, with numbers for each sample."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from tdaug import formulas
from tdaug.engines.torch.elements import laid_out, room
from tdaug.engines.torch.schedule import Kernel
from tdaug.engines.torch.transfer import Parcel, Ticket
from tdaug.fuse.passes import Values
from tdaug.geometry import Size
from tdaug.ops.colour import WHITE, Statistic

Arguments = Sequence[float | tuple[float, ...]]


def scale(
    parcel: Parcel, scalings: Sequence[tuple[Values, Values]], sizes: Sequence[Size],
    dtype: torch.dtype, work: torch.dtype,
) -> Kernel:  # fmt: skip
    """``x * gain + shift`` as ``dtype``. An integer dtype clamps, and rounds down."""
    gain, shift = _numbers(parcel, scalings, work)

    def kernel(buffer: Tensor) -> Tensor:
        buffer = buffer if buffer.dtype == work else laid_out(buffer, work)
        buffer = torch.addcmul(shift(), buffer, gain(), out=room(buffer, buffer.size()))
        return (buffer if dtype.is_floating_point else buffer.clamp_(0, WHITE[dtype])).to(dtype)

    return kernel


def recolour(
    parcel: Parcel, arguments: Sequence[Arguments], sizes: Sequence[Size],
    formula: formulas.Formula, statistic: Statistic | None, work: torch.dtype,
) -> Kernel:  # fmt: skip
    numbers = _numbers(parcel, arguments, work)
    measure = statistic and _measurer(parcel, sizes, statistic)

    def kernel(buffer: Tensor) -> Tensor:
        args = [*(number() for number in numbers), *(measure(buffer) if measure else ())]
        if formulas.mixes_channels(formula):
            return torch.cat(formula(*buffer.split(1, 2), *args), 2)
        return formula(buffer, *args)

    return kernel


def reorder(
    parcel: Parcel, orders: Sequence[tuple[int, ...]], sizes: Sequence[Size], channels: int
) -> Kernel:
    sources = parcel.add(np.array(orders, np.int64)[:, None, :, None, None])
    return lambda x: x.gather(2, sources().expand(-1, x.size(1), channels, x.size(3), x.size(4)))


def _numbers(parcel: Parcel, arguments: Sequence[Arguments], work: torch.dtype) -> list[Ticket]:
    """Each argument as ``[N, 1, C, 1, 1]``, where C is 1 unless it differs between channels."""
    tickets = []
    for column in zip(*arguments, strict=True):
        rows = [value if isinstance(value, tuple) else (value,) for value in column]
        most = max(map(len, rows))
        table = np.array([row * (most // len(row)) for row in rows], np.float64)
        tickets.append(parcel.add(table[:, None, :, None, None], work))
    return tickets


def _measurer(
    parcel: Parcel, sizes: Sequence[Size], statistic: Statistic
) -> Callable[[Tensor], list[Tensor]]:
    """The statistic of each frame. The padding around a smaller sample does not count."""
    own = None
    if len(set(sizes)) > 1:
        own = parcel.add(np.array(sizes, np.int64).T[:, :, None, None, None, None])

    def measure(buffer: Tensor) -> list[Tensor]:
        area: Tensor | int = buffer.size(3) * buffer.size(4)
        if own is not None:
            height, width = own()
            y, x = (torch.arange(n, device=parcel.device) for n in buffer.size()[3:])
            neutral = 0 if statistic == "mean" else buffer[..., :1, :1]
            buffer = buffer.where((y[:, None] < height) & (x < width), neutral)
            area = height * width
        if statistic == "mean":
            return [formulas.mean_grey((buffer.sum((3, 4), keepdim=True) / area).split(1, 2))]
        return [buffer.amin((3, 4), keepdim=True), buffer.amax((3, 4), keepdim=True)]

    return measure
