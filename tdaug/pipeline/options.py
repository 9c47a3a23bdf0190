"""The settings under which steps run: what ``Compose`` takes beside its transforms."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

from tdaug.keys import Key, is_within
from tdaug.roles import Role

Backend = Literal["auto", "cpu", "torch"]


@dataclass(frozen=True, eq=False)  # hashed by identity, to be a cheap key of caches
class Options:
    roles: Mapping[Key, Role] = field(default_factory=dict)
    keys: tuple[tuple[Key, ...], ...] = ()
    """Each enclosing ``keys=``. A leaf is in scope if it is within all of them."""
    share_dims: tuple[int | str, ...] = ()
    min_size: float = 1.0
    min_visibility: float = 0.0
    refit_boxes: bool = False
    backend: Backend = "auto"
    fuse: bool = True
    boxes_converted: bool = False
    """Whether the role that boxes carry is newer than the one in ``roles``."""

    def covers(self, key: Key) -> bool:
        return all(any(is_within(key, node) for node in keys) for keys in self.keys)


DEFAULT = Options()
SETTINGS = ("min_size", "min_visibility", "refit_boxes", "backend", "fuse")


@lru_cache(maxsize=1024)
def nested(outer: Options, inner: Options) -> Options:
    """The options of a pipeline inside another. What it leaves at the default, it inherits."""
    if outer is DEFAULT:
        return inner
    settings = {
        name: getattr(outer if getattr(inner, name) == getattr(DEFAULT, name) else inner, name)
        for name in SETTINGS
    }
    roles = {**inner.roles, **outer.roles}
    return Options(roles, outer.keys + inner.keys, outer.share_dims + inner.share_dims, **settings)


@lru_cache(maxsize=1024)
def after_conversion(options: Options) -> Options:
    return replace(options, boxes_converted=True)
