"""Filters that take the frame as a whole."""

from collections.abc import Sequence

from torch import Tensor

from tdaug.engines.torch.filters.batching import by_group, per_sample, stored, widened
from tdaug.engines.torch.schedule import Stack
from tdaug.engines.torch.transfer import Parcel
from tdaug.fuse import fuse_image
from tdaug.ops.filters import Projection
from tdaug.ops.paints import Blend


def project(ops: Sequence[Projection], images: Tensor) -> Tensor:
    return by_group(id, _project, ops, images)


def _project(ops: Sequence[Projection], images: Tensor) -> Tensor:
    x = widened(images).flatten(2)
    mean, matrix = (each.to(x, non_blocking=not x.is_cpu) for each in (ops[0].mean, ops[0].matrix))
    return ((x - mean) @ matrix).view(images.size()).to(images.dtype)


def blend(ops: Sequence[Blend], images: Tensor) -> Tensor:
    return by_group(lambda op: len(op.chains), _blend, ops, images)


def _blend(ops: Sequence[Blend], images: Tensor) -> Tensor:
    from tdaug.engines.torch.batched import render  # which in turn applies filters

    count, (channels, height, width) = len(ops), images.size()[-3:]
    chains = [op.chains[i] for i in range(len(ops[0].chains)) for op in ops]
    passes = [fuse_image(chain, (height, width), channels, images.dtype) for chain in chains]
    sources = [Stack(range(first, first + count), images) for first in range(0, len(chains), count)]
    work = render(parcel := Parcel(images.device), sources, passes)
    parcel.send()
    [(_, versions)] = work()
    weights = zip(*(op.weights for op in ops), strict=True)
    pairs = zip(widened(versions).split(count), weights, strict=True)
    terms = [x * per_sample(weight, x) for x, weight in pairs]
    return stored(sum(terms[1:], terms[0]), images.dtype)
