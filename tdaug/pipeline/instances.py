"""Moves the instance masks of a whole batch, packed end to end.

The host never sees them. It judges objects by a table of their extents, which stands in for the
masks while rows are dropped, and its last column then tells which are left.
"""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from tdaug.engines.torch import reference
from tdaug.engines.torch.schedule import Stack
from tdaug.fuse import Resample
from tdaug.pipeline.errands import Engine, Errands, size_of

_BLOCK = 8
"""Masks go in blocks that share a draw, and with it an index of eight bytes a pixel."""


class Instances:
    """``[N, H, W]`` masks of several samples, which have one size before and one size after."""

    def __init__(
        self, masks: Sequence[Tensor], resamples: Sequence[Sequence[Resample]], engine: Engine,
        errands: Errands,
    ) -> None:  # fmt: skip
        self.counts = [len(own) for own in masks]
        blocks = [-(-count // _BLOCK) for count in self.counts]
        self.starts = [_BLOCK * start for start in accumulate(blocks, initial=0)]
        spare = masks[0].new_zeros(_BLOCK, *size_of(masks[0]))
        rests = [spare[:rest] for rest in range(_BLOCK)]
        parts = [part for own in masks for part in (own, rests[-len(own) % _BLOCK])]
        plans = [own for own, count in zip(resamples, blocks, strict=True) for _ in range(count)]
        if not plans:
            parts, plans = [spare], [resamples[0]]
        self.before = torch.cat(parts)
        stack = Stack(range(len(plans)), self.before.view(-1, 1, _BLOCK, *size_of(spare)))
        errands.add(engine, [stack], plans, self._receive)

    def _receive(self, stack: Stack) -> None:
        self.after = stack.tensor.flatten(0, 2)

    def extents(self) -> Tensor:
        """``[2, rows, 5]`` on the device: before the moves and after."""
        return torch.stack([reference.measure(self.before), reference.measure(self.after)])

    def tables(self, extents: Tensor) -> list[tuple[Tensor, ...]]:
        """For each sample, its two ``[N, 6]`` stand-ins, from the extents on the host."""
        rows = torch.arange(extents.size(1), device="cpu").expand(2, -1)[..., None]
        both = torch.cat([extents, rows], 2)
        spans = zip(self.starts, self.counts, strict=False)
        return [both[:, start : start + count].unbind() for start, count in spans]

    def left(self, tables: Sequence[Tensor]) -> Sequence[Tensor]:
        """Each sample's moved masks, from what became of its stand-in."""
        runs: list[list[int]] = [[0, 0]]  # slices need no index sent to the device
        for row in (row for table in tables for row in table[:, 5].tolist()):
            if runs[-1][1] != row:
                runs.append([row, row])
            runs[-1][1] += 1
        kept = torch.cat([self.after[start:stop] for start, stop in runs])
        return kept.split([len(table) for table in tables])
