"""Runs a different list of steps on each sample of a batch, in calls that they share.

Samples whose steps are of the same kinds in the same order form a cohort, and stay next to each
other in every buffer. Each call serves all the cohorts that wait for a step of one kind, so the
number of calls depends on the pipeline and not on the batch.

Buffers are ``[N, frames, C, H, W]``. A sample that is smaller than its buffer lies at the top left.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tdaug.engines.torch.elements import indexable, room
from tdaug.engines.torch.transfer import Parcel
from tdaug.geometry import Size

Kernel = Callable[[Tensor], Tensor]


class Step(NamedTuple):
    """One step of one sample."""

    kind: tuple[Any, ...]
    """A function ``(parcel, values, sizes, *rest) -> Kernel``, then the rest of its arguments."""
    value: Any
    size: Size
    """Of the result."""
    takes: tuple[int, torch.dtype]
    """The channels and the dtype of what it is given."""


class Stack(NamedTuple):
    """Samples of one shape, and their places in the batch."""

    members: Sequence[int]
    tensor: Tensor


Work = Callable[[], list[Stack]]
"""Runs once the parcel has been sent. It gives a stack for each shape and dtype of result."""


class Span(NamedTuple):
    buffer: int
    start: int
    stop: int


@dataclass(slots=True)
class Cohort:
    members: list[int]
    ahead: tuple[int, ...]
    """The numbers of the kinds of steps that are still to come."""
    span: Span
    done: int = 0


class Call(NamedTuple):
    spans: list[Span]
    size: Size
    kernel: Kernel


def schedule(parcel: Parcel, sources: Sequence[Stack], steps: Sequence[Sequence[Step]]) -> Work:
    """Plan ``steps[i]`` for member ``i``. Each list ends in ``deliver``, with its size."""
    cohorts, orders, sizes = _cohorts(sources, steps)
    sortings = [parcel.add(np.array(order)) if order != sorted(order) else None for order in orders]
    calls: list[Call] = []
    delivered: dict[int, list[int]] = {}
    while cohorts:
        kind = max(cohorts, key=lambda cohort: len(cohort.ahead)).ahead[0]
        group = [cohort for cohort in cohorts if cohort.ahead[0] == kind]
        group.sort(key=lambda cohort: cohort.span)
        members = [i for cohort in group for i in cohort.members]
        taken = [steps[i][cohort.done] for cohort in group for i in cohort.members]
        size = largest([sizes[i] for i in members])
        prepare, *rest = taken[0].kind
        buffer, start = len(sources) + len(calls), 0
        if prepare is deliver:
            kernel = deliver(parcel, members, all(cohort.done for cohort in group))
            delivered[buffer] = sorted(members)
        else:
            kernel = prepare(parcel, [s.value for s in taken], [s.size for s in taken], *rest)
        calls.append(Call(_merged([cohort.span for cohort in group]), size, kernel))
        for i, step in zip(members, taken, strict=True):
            sizes[i] = step.size
        for cohort in group:
            cohort.span = Span(buffer, start, start := start + len(cohort.members))
            cohort.ahead, cohort.done = cohort.ahead[1:], cohort.done + 1
        cohorts = [cohort for cohort in cohorts if cohort.ahead]
    last_use = {span.buffer: n for n, call in enumerate(calls) for span in call.spans}

    def work() -> list[Stack]:
        buffers = {
            n: source.tensor if order is None else _reordered(source.tensor, order())
            for n, (source, order) in enumerate(zip(sources, sortings, strict=True))
        }
        for n, (spans, size, kernel) in enumerate(calls):
            given = _joined([buffers[b][start:stop] for b, start, stop in spans], size)
            for spent in {span.buffer for span in spans if last_use[span.buffer] == n}:
                del buffers[spent]
            buffers[len(sources) + n] = kernel(given)
        return [Stack(members, buffers[buffer]) for buffer, members in delivered.items()]

    return work


def largest(sizes: Sequence[Size]) -> Size:
    heights, widths = zip(*sizes, strict=True)
    return max(heights), max(widths)


def _cohorts(
    sources: Sequence[Stack], steps: Sequence[Sequence[Step]]
) -> tuple[list[Cohort], list[list[int]], dict[int, Size]]:
    """The cohorts, the order of rows that puts each source's together, and each member's size."""
    numbers: dict[Any, int] = {}
    cohorts, orders, sizes = [], [], {}
    for n, (members, tensor) in enumerate(sources):
        size = tensor.size(-2), tensor.size(-1)
        known: dict[int, tuple[int, ...]] = {}  # equal draws share one list of steps
        rows: dict[tuple[int, ...], list[int]] = {}
        for row, i in enumerate(members):
            if (kinds := known.get(id(steps[i]))) is None:
                kinds = known[id(steps[i])] = _numbered(steps[i], size, numbers)
            rows.setdefault(kinds, []).append(row)
            sizes[i] = size
        order: list[int] = []
        for kinds in sorted(rows):
            span = Span(n, len(order), len(order) + len(rows[kinds]))
            cohorts.append(Cohort([members[row] for row in rows[kinds]], kinds, span))
            order += rows[kinds]
        orders.append(order)
    return cohorts, orders, sizes


def _numbered(steps: Sequence[Step], size: Size, numbers: dict[Any, int]) -> tuple[int, ...]:
    """Steps share a call only if their sizes are within a factor of two, to bound the padding."""
    found, before = [], (size[0].bit_length(), size[1].bit_length())
    for kind, _, (height, width), takes in steps:
        after = height.bit_length(), width.bit_length()
        found.append(numbers.setdefault((kind, takes, before, after), len(numbers)))
        before = after
    return tuple(found)


def _merged(spans: list[Span]) -> list[Span]:
    merged = spans[:1]
    for buffer, start, stop in spans[1:]:
        if (merged[-1].buffer, merged[-1].stop) == (buffer, start):
            start = merged.pop().start
        merged.append(Span(buffer, start, stop))
    return merged


def _joined(parts: list[Tensor], size: Size) -> Tensor:
    """One buffer of this height and width."""
    parts = [part[..., : size[0], : size[1]] for part in parts]
    shape = (sum(map(len, parts)), *parts[0].size()[1:3], *size)
    if all(part.size()[-2:] == size for part in parts):
        tracked = max(parts, key=lambda part: part.requires_grad)
        return parts[0] if len(parts) == 1 else torch.cat(parts, out=room(tracked, shape))
    joined, start = parts[0].new_zeros(shape), 0
    for part in parts:
        joined[start : start + len(part), :, :, : part.size(-2), : part.size(-1)] = part
        start += len(part)
    return joined


def _reordered(buffer: Tensor, order: Tensor) -> Tensor:
    if buffer.stride(2) == 1 < buffer.size(2):  # whole samples copy fast in the order they lie in
        return indexable(_rows, buffer.movedim(2, -1), order).movedim(-1, 2)
    return indexable(_rows, buffer, order)


def _rows(buffer: Tensor, order: Tensor) -> Tensor:
    return torch.index_select(buffer, 0, order, out=room(buffer, buffer.size()))


def deliver(parcel: Parcel, members: list[int], is_new: bool) -> Kernel:
    """Gather results of one shape in new, contiguous memory, in the order of the batch."""
    if members == sorted(members):
        if is_new:
            return Tensor.contiguous
        return lambda buffer: buffer.clone(memory_format=torch.contiguous_format)
    order = parcel.add(np.argsort(members))
    return lambda buffer: _reordered(buffer, order()).contiguous()
