"""Takes single samples through a transform, without working out again what cannot have changed."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor

from tdaug import memory
from tdaug.containers import become, untyped
from tdaug.keys import Key
from tdaug.pipeline.checks import check_roles_match
from tdaug.pipeline.job import Job
from tdaug.pipeline.layout import Content
from tdaug.pipeline.pixels import Rendering, allocate_alone, cpu_engine, rendering_of
from tdaug.pipeline.repeats import Repeats, Unsuited, is_pure, outcomes
from tdaug.pipeline.scene import Scene
from tdaug.pipeline.script import Dice, Run
from tdaug.rng import Rng
from tdaug.tensors import dtype_of, shape_of

_MOST_REMEMBERED = 1024
_CREDIT, _MOST_CREDIT = 64, 1024
_FOUND, _NEW, _RARE = 4, -1, -24
"""What a draw earns towards going on looking for repeats."""


class Rehearsed(NamedTuple):
    """All that a draw does to a sample that has nothing but images on its canvas."""

    renderings: list[tuple[Key, Rendering]]
    roles: Any


def alone(transform: Any, content: Content, key: tuple[int | str, ...]) -> Content:
    """One sample, transformed."""
    try:
        routine = transform._routine
    except AttributeError:
        object.__setattr__(transform, "_routine", routine := Routine(transform))
    with untyped():
        if routine.credit > 0 and (rehearsed := routine.recalled(transform, content, Dice(key))):
            return _performed(rehearsed, content)
        if (run := routine.run) is not None:
            scene = Scene(content, run.options)
            if scene.layout.unmatched:
                check_roles_match(scene.layout.unmatched, content.leaves)
            return run.again(Rng(key)).draw(scene).apply(scene, allocate_alone)
    job = Job(transform, content, Dice(key))
    return transform.recorder(job, job.run()) if transform.recorder else job.run()


class Routine:
    """Remembers a transform's steps if it chooses none, and the passes of draws that recur.

    A flip has two outcomes for each size of image, and a resize has one. No sample is kept.
    """

    def __init__(self, transform: Any) -> None:
        self.run: Run | None = None
        self._repeats: Repeats[Rehearsed] = Repeats()
        self.credit = 0
        if transform.recorder or not is_pure(transform):
            return
        if not any(step.reads_epoch for step in transform.walk()):
            self.credit = _CREDIT
        if not any(step.chooses_steps or step.effects is None for step in transform.walk()):
            first, *rest = Job(transform, Content({}, {}, {}), Dice(())).parts
            if not rest and isinstance(first, Run) and not first.is_shared:
                self.run = first

    def recalled(self, transform: Any, content: Content, dice: Dice) -> Rehearsed | None:
        repeats = self._repeats
        try:
            form = _form_of(content)
            if found := repeats.find(dice, form):
                if self.credit < _MOST_CREDIT:
                    self.credit += _FOUND
                return found
            self.credit += _NEW
            if len(repeats.heard) >= _MOST_REMEMBERED:
                return None
            found = repeats.learn(dice, partial(_rehearsed, transform, content), form)
        except Unsuited:
            self.credit = 0
            return None
        if outcomes(repeats.heard[-1]) > _MOST_REMEMBERED:
            self.credit += _RARE
        return found


def _rehearsed(transform: Any, content: Content, dice: Dice) -> Rehearsed:
    job = Job(transform, content, dice)
    run, *rest = job.parts
    if rest or not isinstance(run, Run):
        raise Unsuited
    scene = job.scene(run, content)
    if scene.layout.others or scene.layout.undecoded:
        raise Unsuited
    stage, renderings = run.draw(scene), []
    measured: set[Key] = set()
    for key, image in scene.images.items() if stage.renders else ():
        interleaved = scene.layout.roles[key].layout == "HWC"  # type: ignore[attr-defined]
        own = rendering_of(key, image, interleaved, stage.pixel_ops, run.options, measured)
        if own is None or measured:  # values have to be checked each time
            raise Unsuited
        renderings.append((key, own))
    if len(stage.pixel_ops) < len(stage.ops):
        raise Unsuited
    return Rehearsed(renderings, scene.layout.carried)


def _form_of(content: Content) -> Hashable:
    """All of a sample that its checks, its draws and its passes can depend on."""
    leaves, nodes, roles = content
    form: list[Any] = [*nodes.items(), *roles.items()]
    for key, leaf in leaves.items():
        if isinstance(leaf, Tensor) and not leaf.is_nested:
            form += key, type(leaf), shape_of(leaf), dtype_of(leaf), leaf.is_cpu
            if leaf.requires_grad:
                raise Unsuited
        elif isinstance(leaf, str):
            form += key, str
        else:
            raise Unsuited
    return tuple(form)


def _performed(rehearsed: Rehearsed, content: Content) -> Content:
    leaves = content.leaves.copy()
    for key, (passes, shape, dtype, interleaved) in rehearsed.renderings:
        image, out = leaves[key], memory.empty(shape, dtype)
        if interleaved:
            cpu_engine().render(image.movedim(-1, -3), passes, out.movedim(-1, -3))
        else:
            cpu_engine().render(image, passes, out)
        leaves[key] = become(out, image)
    return Content(leaves, content.nodes, rehearsed.roles)
