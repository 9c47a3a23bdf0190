"""Transforms the images of a dense batch without taking it apart.

Its elements agree in all but their values, so one stand-in without pixels serves for every draw.
Anything out of the ordinary, errors included, is left to the general way.
"""

from itertools import product
from typing import Any, NamedTuple

import torch
from tensordict import TensorDictBase
from torch import Tensor

from tdaug.containers import assemble, columns, flatten, plain, retype, untyped
from tdaug.containers.sample import copied
from tdaug.engines.torch import batched
from tdaug.engines.torch.schedule import Stack
from tdaug.errors import RoleError
from tdaug.fuse import Pass, fuse_image
from tdaug.geometry import Size
from tdaug.keys import Key
from tdaug.ops import Cast, Channels, Colour, Edit, Filter, Op
from tdaug.ops.edits import MarkImages
from tdaug.ops.warps import MOVES
from tdaug.pipeline import threads
from tdaug.pipeline.checks import Needs
from tdaug.pipeline.collecting import collection_paused
from tdaug.pipeline.errands import Errands, as_buffer, as_leaves
from tdaug.pipeline.fit import check_ops
from tdaug.pipeline.job import Job
from tdaug.pipeline.layout import Content
from tdaug.pipeline.options import Options
from tdaug.pipeline.pixels import allocate_alone, cpu_engine, engine_for
from tdaug.pipeline.repeats import Repeats, Unsuited, is_pure
from tdaug.pipeline.scene import Scene
from tdaug.pipeline.script import Dice, Run

_PATIENCE = 48
"""After this many draws with no repeat, looking for one is not worth its cost."""


class Outcome(NamedTuple):
    """What a draw makes of one image, apart from its values. All elements must agree on it."""

    size: Size
    channels: int
    dtype: torch.dtype
    engine: str
    is_marked: bool


State = tuple[tuple[Key, Outcome], ...]
Drawn = tuple[State, dict[Key, list[Pass | Filter]]]


class _Template(Scene):
    """A scene that many elements share, and that is checked once for each kind of need."""

    __slots__ = ("_met",)

    def __init__(self, content: Content, options: Options) -> None:
        super().__init__(content, options)
        self._met: set[tuple[int, int]] = set()

    def check(self, needs: Needs) -> None:
        if (kind := (needs.effects, id(needs.late_colour))) not in self._met:
            super().check(needs)
            self._met.add(kind)


class _Drawer:
    """Draws for the elements of one dense batch."""

    def __init__(self, transform: Any, whole: Content, dims: int) -> None:
        self.transform, self.whole = transform, whole
        leaves = {key: _first(leaf, dims) for key, leaf in whole.leaves.items()}
        self.first = Content(leaves, {k: s[dims:] for k, s in whole.nodes.items()}, whole.roles)
        self.roles: Any = None
        self.images: dict[Key, Tensor] = {}
        """Each of the batch's images as a plain ``[..., C, H, W]`` view."""
        self._scenes: dict[tuple[Options, State], Scene] = {}
        self._in_range: set[Key] = set()

    def __call__(self, dice: Dice) -> Drawn:
        state: dict[Key, Outcome] = {}
        ops: dict[Key, list[Op]] = {}
        passes: dict[Key, list[Pass | Filter]] = {}
        for part in Job(self.transform, self.first, dice).parts:
            if not isinstance(part, Run):
                raise Unsuited
            scene = self._scene(part.options, tuple(state.items()))
            stage = part.draw(scene)
            own = stage.pixel_ops
            marks = len(own) < len(stage.ops) and _marks(stage.ops)
            for key, image in scene.images.items() if stage.renders else ():
                whole, before = self.images[key], state.get(key)
                if before and whole.is_cpu and _may_be_out_of_range(key, image, ops[key], own):
                    raise Unsuited
                ops[key] = ops[key] + own if before else own
                size, channels, dtype, doubles = check_ops(key, whole, ops[key], self._in_range)
                engine = engine_for(key, whole, part.options, doubles)
                if engine == "reference" or (before and before.engine != engine):
                    raise Unsuited
                marked = marks or bool(before and before.is_marked)
                state[key] = Outcome(size, channels, dtype, engine, marked)
                count, height, width = image.size()[-3:]
                more = fuse_image(own, (height, width), count, image.dtype, part.options.fuse)
                passes[key] = passes[key] + more if before else more
        return tuple(state.items()), passes

    def _scene(self, options: Options, state: State) -> Scene:
        if (scene := self._scenes.get((options, state))) is not None:
            return scene
        leaves = self.first.leaves.copy()
        for key, (size, channels, dtype, _, _) in state:
            blank = leaves[key].new_empty((*leaves[key].size()[:-3], channels, *size), dtype=dtype)
            leaves[key] = retype(self.laid_out(key, blank), leaves[key])
        scene = self._scenes[options, state] = _Template(
            self.first._replace(leaves=leaves), options
        )
        layout = scene.layout
        has_objects = any(found.group is not None for found in layout.findings.values())
        if (
            layout.others
            or has_objects
            or layout.unmatched
            or self.roles not in (None, layout.roles)
        ):
            raise Unsuited
        self.roles = layout.roles
        for key in layout.images:
            leaf = self.whole.leaves[key]
            if not (isinstance(leaf, Tensor) and leaf.numel() and leaves[key].dim() >= 3):
                raise Unsuited
            self.images[key] = plain(leaf).movedim(-1, -3) if self.is_hwc(key) else plain(leaf)
        return scene

    def is_hwc(self, key: Key) -> bool:
        return self.roles[key].layout == "HWC"

    def laid_out(self, key: Key, image: Tensor) -> Tensor:
        return image.movedim(-3, -1) if self.is_hwc(key) else image


def _first(leaf: Any, dims: int) -> Any:
    """A stand-in for the first element's leaf."""
    if isinstance(leaf, Tensor):
        return retype(torch.empty(leaf.size()[dims:], dtype=leaf.dtype, device="meta"), leaf)
    return _first(leaf[0], dims - 1) if dims and isinstance(leaf, list) else leaf


def _may_be_out_of_range(key: Key, image: Tensor, done: list[Op], coming: list[Op]) -> bool:
    """Whether the values between two runs, which do not exist yet, would have to be measured."""
    if all(map(_keeps_range, done)):
        return False
    measured: set[Key] = set()
    check_ops(key, image, coming, measured)
    return bool(measured)


def _keeps_range(op: Op) -> bool:
    if isinstance(op, MOVES):
        return all(0 <= value <= 1 for value in op.fill.image)
    return isinstance(op, Colour | Channels | Cast)


def _marks(ops: list[Op]) -> bool:
    """Whether images get their type. Other edits may have to see each element by itself."""
    edits = {type(op) for op in ops if isinstance(op, Edit)}
    if edits - {MarkImages}:
        raise Unsuited
    return bool(edits)


@collection_paused()
def run_dense(transform: Any, td: TensorDictBase, key: tuple[int | str, ...]) -> Any:
    """The transformed batch, or None if it has to be taken apart."""
    try:
        drawer, draws = draw_dense(transform, td, key)
    except (Unsuited, RoleError, ValueError):
        return None
    batch = td.batch_size
    with untyped():
        old, new, errands = drawer.whole.leaves, {}, Errands()
        for name, outcome in draws[0][0]:
            plans = [passes[name] for _, passes in draws]
            if outcome.engine == "cpu":
                new[name] = _on_kernels(drawer, name, outcome, plans, len(batch))
            else:
                _on_torch(drawer, name, plans, errands, new)
        errands.run()
        for name, outcome in draws[0][0]:
            new[name] = retype(new[name], old[name])
            if outcome.is_marked:
                new[name] = MarkImages().apply(name, new[name], drawer.roles[name], outcome.size)[0]
    return assemble(old | new, drawer.whole.nodes, drawer.roles, batch, td.names, td.device)


def draw_dense(
    transform: Any, td: TensorDictBase, key: tuple[int | str, ...]
) -> tuple[_Drawer, list[Drawn]]:
    """All that comes before the pixels: unpacking, checking, drawing and fusing."""
    names, given = td.names, copied(td)
    with untyped():
        drawer = _Drawer(transform, Content(*flatten(given), given.roles), td.batch_dims)
        repeats: Repeats[Drawn] = Repeats()
        looks = is_pure(transform)
        draws: list[Drawn] = []
        for position in product(*map(range, td.batch_size)):
            dice = Dice(key, position, names)
            if looks:
                draws.append(repeats.find(dice) or repeats.learn(dice, drawer))
                looks = not len(draws) == len(repeats.heard) == _PATIENCE
            else:
                draws.append(drawer(dice))
            if draws[-1][0] != draws[0][0]:
                raise Unsuited
    return drawer, draws


def _on_kernels(drawer: _Drawer, key: Key, outcome: Outcome, plans: list[Any], dims: int) -> Tensor:
    image, size, channels = drawer.images[key], outcome.size, outcome.channels
    shape = (*size, channels) if drawer.is_hwc(key) else (channels, *size)
    out = allocate_alone(key, image, (*image.size()[:-3], *shape), outcome.dtype)
    sources = columns.split(image.detach(), dims)
    targets = columns.split(out.movedim(-1, -3) if drawer.is_hwc(key) else out, dims)
    render, crew = cpu_engine().render, threads.worth(sources[0].numel())
    threads.each(lambda i: render(sources[i], plans[i], targets[i]), len(plans), crew)
    return out


def _on_torch(
    drawer: _Drawer, key: Key, plans: list[Any], errands: Errands, new: dict[Key, Tensor]
) -> None:
    image = drawer.images[key]

    def receive(stack: Stack) -> None:
        new[key] = drawer.laid_out(key, as_leaves(stack.tensor, image.size(), 3)).contiguous()

    source = Stack(range(len(plans)), as_buffer(image, len(plans), 3))
    errands.add(batched.render, [source], plans, receive)
