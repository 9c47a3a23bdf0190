"""Passes the replacement of a sample on to the views that were taken before it."""

from collections import defaultdict
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from tdaug.containers.sample import Sample
from tdaug.containers.tree import walk


class Views:
    """The living views of one batch. They are indexed only once a sample is replaced."""

    def __init__(self) -> None:
        self._unindexed: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._showing: defaultdict[int, WeakValueDictionary[Any, Any]] = defaultdict(
            WeakValueDictionary
        )
        """By a sample's id, the views that show it, under their id and its place in them."""

    def add(self, view: Any) -> None:
        """Follow a new view, or one whose samples have moved."""
        self._unindexed[id(view)] = view

    def replace(self, old: Sample, new: Sample) -> None:
        """Have every view of ``old``, or of a node in it, show ``new`` or its node."""
        while self._unindexed:
            key, view = self._unindexed.popitem()
            for place in view._all_places():
                self._showing[id(view._at(place))][key, place] = view
        nodes = {(): new, **dict(walk(new))}
        for path, before in [((), old), *walk(old)]:
            if not isinstance(after := nodes.get(path), Sample):
                continue
            for (key, place), view in list(self._showing.pop(id(before), {}).items()):
                with suppress(IndexError):
                    if view._at(place) is before:
                        view._put(place, (), after)
                        self._showing[id(after)][key, place] = view
