"""Sorts a sample's leaves by what is to be done with them, once for each structure of sample."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import PIL.Image
import torch

from tdaug import roles
from tdaug.errors import RoleError
from tdaug.keys import Key, is_within
from tdaug.pipeline.options import Options
from tdaug.pipeline.undecoded import Undecoded
from tdaug.resolve import Finding, find_roles, rank

SPATIAL = (
    roles.Image, roles.Mask, roles.Boxes, roles.Keypoints, roles.Depth, roles.Flow, roles.Intrinsics
)  # fmt: skip


class Content(NamedTuple):
    """One sample, unpacked."""

    leaves: dict[Key, Any]
    nodes: dict[Key, torch.Size]
    roles: Any


@dataclass(slots=True)
class Group:
    """The leaves that have a row for each of one node's objects."""

    node: Key
    boxes: list[Key] = field(default_factory=list)
    masks: list[Key] = field(default_factory=list)
    points: list[Key] = field(default_factory=list)
    fields: list[Key] = field(default_factory=list)
    tables: list[Key] = field(default_factory=list)
    """The nested nodes whose first batch dim counts the objects."""

    @property
    def keys(self) -> list[Key]:
        return self.boxes + self.masks + self.points + self.fields


class Layout:
    """What every leaf is. It depends on keys, types and numbers of dims, never on lengths."""

    def __init__(self, content: Content, options: Options) -> None:
        leaves = content.leaves
        declared = {
            key: role
            for node, role in sorted(options.roles.items(), key=lambda item: _depth(item[0]))
            for key in leaves
            if is_within(key, node)
            and not (options.boxes_converted and isinstance(content.roles.get(key), roles.Boxes))
        }
        self.unmatched = {n for n in options.roles if not any(is_within(k, n) for k in leaves)}
        self.tables = tables = [key for key, size in content.nodes.items() if size]
        self.findings: dict[Key, Finding] = find_roles(leaves, tables, content.roles, declared)
        self.roles = {k: found.role for k, found in self.findings.items() if found.role is not None}
        self.scope = [key for key in leaves if options.covers(key)]
        self.in_scope = {key: self.findings[key] for key in self.scope}
        self.spatial = [key for key in self.scope if isinstance(self.roles.get(key), SPATIAL)]
        self.images = [key for key in self.spatial if isinstance(self.roles[key], roles.Image)]
        self.others = [key for key in self.spatial if key not in self.images]
        self.loose = [key for key in self.others if self.findings[key].group is None]
        self.groups = self._groups(leaves)
        self.pictures = [key for key in self.spatial if isinstance(leaves[key], PIL.Image.Image)]
        self.undecoded = [key for key in self.images if type(leaves[key]) is Undecoded]
        unvouched = [
            key
            for key in leaves
            if key not in declared
            and key not in content.roles
            and rank(leaves[key])
            and (key not in self.roles or self.findings[key].why == "in a node of objects")
        ]
        self.suspects = [key for key in unvouched if key in self.scope]
        """Tensors and lists that would be left behind, if they lay on the canvas."""
        self.carried = {key: role for key, role in self.roles.items() if key not in unvouched}
        """The roles for the output. One that is only inferred must not pass for a declared one."""
        self.cleared: set[int] = set()
        """The combinations of effects that this layout has been checked against."""

    def _groups(self, leaves: dict[Key, Any]) -> list[Group]:
        groups: dict[Key, Group] = {}
        for key, (role, _, node) in self.findings.items():
            if node is None or (isinstance(role, roles.PerObject) and _is_shared(leaves[key])):
                continue
            group = groups.setdefault(node, Group(node))
            if isinstance(role, roles.Boxes):
                group.boxes.append(key)
            elif isinstance(role, roles.Mask | roles.Depth | roles.Flow):
                group.masks.append(key)
            elif isinstance(role, roles.Keypoints):
                group.points.append(key)
            else:
                group.fields.append(key)
        anchored = [group for group in groups.values() if group.boxes + group.masks + group.points]
        for stray in (group for group in groups.values() if group not in anchored):
            above = [group for group in anchored if is_within(stray.node, group.node)]
            owners = sorted(above, key=lambda group: _depth(group.node))[-1:] or anchored
            if len(owners) > 1:
                raise RoleError(
                    f"{stray.fields[0]!r} is per-object, but there are several groups of objects "
                    "and it sits beside none. Move it into the node that holds its boxes."
                )
            for group in owners:
                group.fields += stray.fields
        for group in anchored:
            self._take_tables(group, leaves)
        return [group for group in anchored if any(key in self.others for key in group.keys)]

    def _take_tables(self, group: Group, leaves: dict[Key, Any]) -> None:
        """A node that has a row for each object in one leaf has them in all."""
        held = [t for t in self.tables if any(is_within(key, t) for key in group.keys)]
        group.tables = [t for t in self.tables if any(is_within(t, node) for node in held)]
        group.fields += [
            key
            for key, leaf in leaves.items()
            if key not in group.keys and rank(leaf) and any(is_within(key, t) for t in held)
        ]


def _depth(key: Key) -> int:
    return 1 if isinstance(key, str) else len(key)


def _is_shared(leaf: Any) -> bool:
    """Whether a leaf among objects is one Python value that stands for them all."""
    return not isinstance(leaf, torch.Tensor) and not rank(leaf)


_LAYOUTS: dict[Any, Layout] = {}
_MOST_LAYOUTS = 512


def layout_of(content: Content, options: Options) -> Layout:
    """The layout of a sample. Subclass torch functions must be off."""
    leaves, nodes, carried = content
    signature = (
        options,
        *leaves,
        *[
            (type(leaf), leaf.dim()) if isinstance(leaf, torch.Tensor) else _sort_of(leaf)
            for leaf in leaves.values()
        ],
        *([(key, len(size)) for key, size in nodes.items()] if nodes else ()),
        *carried.items(),
    )
    layout = _LAYOUTS.get(signature)
    if layout is None:
        if len(_LAYOUTS) >= _MOST_LAYOUTS:
            _LAYOUTS.clear()
        layout = _LAYOUTS[signature] = Layout(content, options)
    return layout


def _sort_of(leaf: Any) -> Any:
    return type(leaf), rank(leaf), getattr(leaf, "mode", None)


def role_hint(key: Key, role: str) -> str:
    return f"roles={{{key!r}: ta.roles.{role}}}"
