"""Applies one drawn stage to each sample of a batch, with the torch engine's share done at once.

Whatever is not done here, such as a leaf for the CPU engine, each stage then does by itself.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tdaug import roles
from tdaug.annotations.route import Route
from tdaug.containers import columns, plain, retype
from tdaug.engines.torch import batched
from tdaug.engines.torch.schedule import Stack
from tdaug.keys import Key
from tdaug.pipeline.annotating import blank_of
from tdaug.pipeline.canvas import split
from tdaug.pipeline.errands import Errands, as_leaves, form_of, grouped, size_of, stacks_of
from tdaug.pipeline.fit import check_ops
from tdaug.pipeline.hosting import to_host
from tdaug.pipeline.instances import Instances
from tdaug.pipeline.layout import Content
from tdaug.pipeline.pixels import Mover, allocate_alone, engine_for, fill_rule, passes_for
from tdaug.pipeline.scene import Scene
from tdaug.pipeline.stage import Stage


@contextmanager
def element(i: int) -> Iterator[None]:
    """Has an error say which element of the batch it is about."""
    try:
        yield
    except Exception as error:
        error.add_note(f"In element {i} of the batch.")
        raise


class Turn:
    """One sample in a round."""

    __slots__ = ("index", "mover", "scene", "stage")

    def __init__(self, index: int, scene: Scene, stage: Stage) -> None:
        self.index, self.scene, self.stage = index, scene, stage
        self.mover = Mover(split(stage.ops)[0], scene.size, scene.options)


class Item(NamedTuple):
    turn: Turn
    key: Key
    leaf: Tensor
    role: Any


def applied(turns: Sequence[Turn]) -> list[Content]:
    """Subclass torch functions must be off."""
    errands, packs = Errands(), []
    for items in _alike(_images(turns), lambda item: form_of(item.leaf)):
        _render(items, errands)
    for items in _alike(_planes(turns), lambda item: form_of(item.leaf)):
        _move(items, errands)
    for items in _alike(_instance_masks(turns), _form_of_instances):
        masks, resamples = [item.leaf for item in items], [_checked(item) for item in items]
        packs.append((items, Instances(masks, resamples, _moving(items[0].role), errands)))
    errands.run()

    extents = to_host([pack.extents() for _, pack in packs])
    for (items, pack), found in zip(packs, extents, strict=True):
        for (turn, key, _, _), (before, after) in zip(items, pack.tables(found), strict=True):
            turn.scene.leaves = {**turn.scene.leaves, key: retype(before, turn.scene.leaves[key])}
            turn.scene.ready[key] = after
    contents = {}
    for turn in turns:
        with element(turn.index):
            contents[turn] = turn.stage.moved(turn.scene, allocate_alone)
    for items, pack in packs:
        tables = [contents[turn].leaves[key] for turn, key, _, _ in items]
        for (turn, key, _, _), table, left in zip(items, tables, pack.left(tables), strict=True):
            contents[turn].leaves[key] = retype(left, table)
    for turn in turns:
        with element(turn.index):
            contents[turn] = turn.stage.edited(turn.scene, contents[turn])
    return list(contents.values())


def _alike(items: Iterator[Item], form: Callable[[Item], Any]) -> list[list[Item]]:
    found = list(items)
    groups = grouped([(item.key, item.role, form(item)) for item in found])
    return [[found[i] for i in places] for places in groups]


def _images(turns: Sequence[Turn]) -> Iterator[Item]:
    for turn in turns:
        scene = turn.scene
        for key, image in scene.images.items() if turn.stage.renders else ():
            if key in scene.layout.undecoded or not image.numel():
                continue
            if engine_for(key, image, scene.options, image.dtype.itemsize == 8) == "torch":
                yield Item(turn, key, image, scene.layout.roles[key])


def _moved(turns: Sequence[Turn], keys: Callable[[Any], list[Key]]) -> Iterator[Item]:
    """The leaves with pixels, among these keys of a layout, that the torch engine moves."""
    for turn in turns:
        scene = turn.scene
        for key in keys(scene.layout) if turn.stage.annotates else ():
            leaf, role = plain(scene.leaves[key]), scene.layout.roles[key]
            has_pixels = isinstance(role, roles.Mask | roles.Depth | roles.Flow)
            if has_pixels and engine_for(key, leaf, scene.options) == "torch":
                yield Item(turn, key, leaf, role)


def _planes(turns: Sequence[Turn]) -> Iterator[Item]:
    for item in _moved(turns, lambda layout: layout.loose):
        route = _route(item)
        turns_alike = route.is_affine and not route.has_mirrored_border
        if item.leaf.numel() and (turns_alike or not isinstance(item.role, roles.Flow)):
            yield item


def _instance_masks(turns: Sequence[Turn]) -> Iterator[Item]:
    for item in _moved(turns, lambda layout: [key for g in layout.groups for key in g.masks]):
        if isinstance(item.role, roles.Mask) and item.leaf.dim() == 3:
            yield item


def _form_of_instances(item: Item) -> Any:
    return size_of(item.leaf), _route(item).target, item.leaf.dtype, item.leaf.device


def _route(item: Item) -> Route:
    return Route(item.turn.mover.moves, item.turn.scene.size)


def _render(items: list[Item], errands: Errands) -> None:
    _, key, first, role = items[0]
    sources = stacks_of([item.leaf for item in items], 3)
    plans: list[Any] = [None] * len(items)
    for members, stack in sources:
        in_range: set[Key] = set()
        for i in members:
            turn = items[i].turn
            with element(turn.index):
                check_ops(key, stack, ops := turn.stage.pixel_ops, in_range)
            plans[i] = passes_for(stack, ops, turn.scene.options)

    def receive(stack: Stack) -> None:
        images = as_leaves(stack.tensor, (len(stack.members), *first.size()), 3)
        images = images.movedim(-3, -1).contiguous() if role.layout == "HWC" else images
        _hand_out(images, [items[i] for i in stack.members])

    errands.add(batched.render, sources, plans, receive)


def _move(items: list[Item], errands: Errands) -> None:
    _, _, first, role = items[0]
    maps = None
    if isinstance(role, roles.Flow):
        linear = [(m.a, m.b, m.d, m.e) for m in (_route(item).matrix for item in items)]
        shape = (len(items), *[1] * (first.dim() - 3), 2, 2, 1, 1)
        maps = errands.parcel(first.device).add(np.reshape(linear, shape), first.dtype)

    def receive(stack: Stack) -> None:
        planes = as_leaves(stack.tensor, (len(stack.members), *first.size()), 2)
        if maps is not None:
            own = maps()
            if len(stack.members) < len(items):
                own = torch.stack([own[i] for i in stack.members])
            planes = (own * planes.unsqueeze(-4)).where(own != 0, 0).sum(-3, dtype=planes.dtype)
        _hand_out(planes, [items[i] for i in stack.members])

    sources = stacks_of([item.leaf for item in items], 2)
    errands.add(_moving(role), sources, [_checked(item) for item in items], receive)


def _moving(role: Any) -> Any:
    return partial(batched.move, fill_of=fill_rule(*blank_of(role)))


def _checked(item: Item) -> Any:
    with element(item.turn.index):
        item.turn.mover.fills(item.key, item.leaf, fill_rule(*blank_of(item.role)))
    return item.turn.mover.resamples()


def _hand_out(whole: Tensor, items: list[Item]) -> None:
    for item, row in zip(items, columns.split(whole, 1), strict=True):
        item.turn.scene.ready[item.key] = row
