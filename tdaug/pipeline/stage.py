"""A drawn run of operations, and how it is applied to one sample."""

from typing import Any

from torch import Tensor

from tdaug.containers import become, plain, retype
from tdaug.geometry import Size
from tdaug.ops import Cast, Channels, Colour, Edit, Effect, Op, Select, Standardise, Warp
from tdaug.ops.warps import MOVES
from tdaug.pipeline.annotating import Annotator
from tdaug.pipeline.canvas import split
from tdaug.pipeline.checks import Needs
from tdaug.pipeline.layout import Content
from tdaug.pipeline.options import Options
from tdaug.pipeline.pixels import Allocate, render
from tdaug.pipeline.scene import Scene

_USUAL = frozenset((Warp, Colour, Cast, Standardise, Channels))
_RENDERS = ~(Effect.SELECTS | Effect.EDITS)
_ANNOTATES = Effect.MOVES | Effect.SELECTS


class Stage:
    """Operations that are fused together: all those between two callables or scopes."""

    __slots__ = ("annotates", "needs", "ops", "options", "pixel_ops", "renders", "source")

    def __init__(self, ops: list[Op], source: Size, options: Options, needs: Needs) -> None:
        """``source`` is the canvas that they were drawn for."""
        self.ops = self.pixel_ops = ops
        self.source, self.options, self.needs = source, options, needs
        self.renders, self.annotates = needs.effects & _RENDERS, needs.effects & _ANNOTATES
        if not _USUAL.issuperset(map(type, ops)):
            self.pixel_ops = [op for op in ops if not isinstance(op, (Edit, Select))]

    def apply(self, scene: Scene, allocate: Allocate) -> Content:
        """Transform a checked scene. Whatever the steps might have changed is a new tensor."""
        moved = self.moved(scene, allocate)
        return moved if self.pixel_ops is self.ops else self.edited(scene, moved)

    def moved(self, scene: Scene, allocate: Allocate) -> Content:
        """The scene after all but the edits."""
        layout, effects = scene.layout, self.needs.effects
        leaves, nodes, roles = scene.leaves.copy(), scene.nodes, layout.roles
        ops = self.pixel_ops
        shortcuts = {}
        for key in layout.undecoded:
            leaves[key], shortcuts[key] = leaves[key].decode_for(ops)
            scene.images[key] = plain(leaves[key])
        if self.renders:
            for key, image in scene.images.items():
                if key in scene.ready:
                    leaves[key] = retype(scene.ready[key], leaves[key])
                    continue
                interleaved = roles[key].layout == "HWC"  # type: ignore[attr-defined]
                out = render(
                    key, image, interleaved, shortcuts.get(key, ops), self.options, allocate
                )
                leaves[key] = become(out, leaves[key])
        if layout.others and self.annotates:
            moves, selects = split(self.ops)
            nodes, drops = nodes.copy(), bool(effects & (Effect.DROPS | Effect.SELECTS))
            Annotator(scene, moves).move_all(selects, drops, leaves, nodes, allocate)
        return Content(leaves, nodes, layout.carried)

    def edited(self, scene: Scene, moved: Content) -> Content:
        edits, size = [], scene.size
        for op in self.ops:
            if isinstance(op, Edit):
                edits.append(op)
            elif isinstance(op, MOVES):
                size = op.size
        if not edits:
            return moved
        layout, leaves, roles = scene.layout, moved.leaves, moved.roles.copy()
        for edit in edits:
            edit = edit.bound(leaves, layout.in_scope, size)
            for key in layout.scope:
                leaf, role = edit.apply(key, old := leaves[key], roles.get(key), size)
                if leaf is not old:
                    leaves[key] = _apart(leaf, scene.leaves[key])
                if role is not None:
                    roles[key] = role
        return Content(leaves, moved.nodes, roles)


def _apart(new: Any, old: Any) -> Any:
    """An edit's result, copied if it is the input's memory under another type."""
    tensors = new is not old and isinstance(new, Tensor) and isinstance(old, Tensor)
    return retype(new.clone(), new) if tensors and new.data_ptr() == old.data_ptr() else new
