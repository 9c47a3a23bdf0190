"""Runs several pipelines on one sample, and puts each result under a key of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from tdaug.containers import untyped
from tdaug.containers.tree import SCALAR
from tdaug.errors import RoleError
from tdaug.keys import Key, is_within, parts
from tdaug.pipeline.calling import nodes_of
from tdaug.pipeline.layout import Content, Layout, layout_of
from tdaug.pipeline.steps import (
    Detour,
    Part,
    Step,
    indented,
    job_of,
    redrawn,
    settings_of,
    steps_of,
)
from tdaug.rng import Rng


class Viewing(Detour):
    views: dict[str, Sequence[Part]]
    _done: dict[str, list[Any]]
    made: Mapping[str, tuple[Content, list[Any]]] = MappingProxyType({})
    """The result and the parts done of each view that has been made with its batch's."""

    def apply(self, content: Content, borrowed: set[int]) -> Content:
        with untyped():
            layout = layout_of(content, self.options)
        viewed = _viewed(layout)
        leaves = {key: leaf for key, leaf in content.leaves.items() if key not in viewed}
        nodes = nodes_of(leaves, content.nodes)
        roles = {key: role for key, role in layout.carried.items() if key in leaves}
        self._done = {}
        for name, view in self.views.items():
            if any(is_within(key, name) for key in leaves):
                raise RoleError(f"The sample has a key {name!r} already. Rename that view.")
            job = job_of(view, content)
            result, self._done[name] = self.made.get(name) or (job.run(), job.done)
            own = {
                key: leaf
                for key, leaf in result.leaves.items()
                if key in viewed or leaf is not content.leaves.get(key, job)
            }
            nodes[name] = SCALAR
            nodes |= _under(name, nodes_of(own, result.nodes))
            leaves |= _under(name, own)
            roles |= _under(name, {key: role for key, role in result.roles.items() if key in own})
        self.made = {}
        return Content(leaves, nodes, roles)

    def steps(self) -> list[Step]:
        views = tuple((name, steps_of(done)) for name, done in self._done.items())
        return [Viewed(*settings_of(self.options), views)]

    def again(self, rng: Rng) -> "Viewing":
        part = Viewing(self.function, self.seed, self.options)
        part.views = {name: [redrawn(p, rng) for p in view] for name, view in self.views.items()}
        return part


def _viewed(layout: Layout) -> set[Key]:
    """The leaves that a view has its own version of."""
    nodes = [group.node for group in layout.groups]
    in_groups = (key for key, found in layout.findings.items() if found.group in nodes)
    return {*layout.spatial, *in_groups, *(key for group in layout.groups for key in group.keys)}


def _under(name: str, values: dict[Key, Any]) -> dict[Key, Any]:
    return {(name, *parts(key)): value for key, value in values.items()}


@dataclass(frozen=True)
class Viewed(Step):
    views: tuple[tuple[str, tuple[Step, ...]], ...]

    def part(self, source: Any = None) -> Viewing:
        part = Viewing(self, 0, self.options)  # type: ignore[arg-type]
        part.views = {name: [step.part() for step in steps] for name, steps in self.views}
        return part

    def lines(self) -> list[str]:
        return [line for name, steps in self.views for line in (f"view {name!r}", *indented(steps))]
