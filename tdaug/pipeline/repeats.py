"""Spares the draws that have been made before.

A shift has 81 outcomes, and the frames of a clip share one. A draw depends on nothing but the
answers of its random streams, so asking a new element's streams the same questions tells whether
it would come out the same, at a fraction of the cost.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from tdaug.pipeline.script import Dice

T = TypeVar("T")


class Unsuited(Exception):
    """No shortcut will do: each sample has to go the general way."""


class Question(NamedTuple):
    stream: int
    source: tuple[Any, ...]
    """The arguments of ``Dice.rng`` that make the stream."""
    method: str
    args: tuple[Any, ...]
    options: dict[str, Any]


Heard = list[tuple[Question, Any]]


class _Fork(NamedTuple):
    question: Question
    onward: dict[Any, Any]
    """By answer, the next fork or the result."""


class _WatchedRng:
    def __init__(self, rng: Any, stream: int, source: tuple[Any, ...], heard: Heard) -> None:
        self._watched = rng, stream, source, heard

    def __getattr__(self, method: str) -> Callable[..., Any]:
        rng, stream, source, heard = self._watched

        def ask(*args: Any, **options: Any) -> Any:
            answer = getattr(rng, method)(*args, **options)
            named = {name: _kept(value) for name, value in options.items()}
            question = Question(stream, source, method, tuple(map(_kept, args)), named)
            heard.append((question, _kept(answer)))
            return answer

        return ask


class _WatchedDice(Dice):
    heard: Heard
    streams = 0
    has_branched = False
    """Some numbers came from other dice, unheard, so the draw must not be looked up."""

    def _replace(self, **changes: Any) -> Any:  # type: ignore[override]
        self.has_branched = True
        return Dice(*self)._replace(**changes)

    def rng(self, *source: Any) -> Any:  # type: ignore[override]
        self.streams += 1
        return _WatchedRng(super().rng(*source), self.streams, source, self.heard)


def _kept(value: Any) -> Any:
    """A list may be changed after the call."""
    return value.copy() if isinstance(value, list) else value


def _key(answer: Any) -> Any:
    if isinstance(answer, list):
        return tuple(map(_key, answer))
    return answer if isinstance(answer, int | float) else (id(answer),)


class Repeats(Generic[T]):
    """The results of draws, by their answers and by the ``form`` of what they were drawn for."""

    def __init__(self) -> None:
        self._root = _Fork(None, {})  # type: ignore[arg-type]
        self.heard: list[Heard] = []  # which keeps alive the answers that are known by their ids

    def find(self, dice: Dice, form: Hashable = None) -> T | None:
        found, streams = self._root.onward.get(form), {}
        while type(found) is _Fork:
            (stream, source, method, args, options), onward = found
            if stream not in streams:
                streams[stream] = dice.rng(*source)
            answer = getattr(streams[stream], method)(*args, **options)
            found = onward.get(answer if isinstance(answer, int) else _key(answer))
        return found

    def learn(self, dice: Dice, draw: Callable[[Dice], T], form: Hashable = None) -> T:
        watched = _WatchedDice(*dice)
        watched.heard = []
        result, fork, key = draw(watched), self._root, form
        self.heard.append(watched.heard)
        if watched.has_branched:
            return result
        for question, answer in watched.heard:
            fork, key = fork.onward.setdefault(key, _Fork(question, {})), _key(answer)
        fork.onward[key] = result
        return result


def outcomes(heard: Heard) -> float:
    """About how many ways a draw that asked these questions can come out."""
    count = 1.0
    for question, answer in heard:
        if question.method == "integer":
            count *= question.args[1] - question.args[0] + 1
        else:
            count *= math.inf if type(answer) is float or question.method == "seed" else 2
    return count


def is_pure(transform: Any) -> bool:
    """Whether its draws depend on its random streams alone.

    Someone else's ``draw`` may take its numbers from elsewhere, and a mix reads a dataset.
    """
    if hasattr(transform, "draw_mix"):
        return False
    if not (getattr(transform, "is_built_in", False) and is_dataclass(transform)):
        return False
    return _holds_only_ours([getattr(transform, field.name) for field in fields(transform)])


def _holds_only_ours(value: Any) -> bool:
    if isinstance(value, Mapping | tuple | list):
        return all(map(_holds_only_ours, value.values() if isinstance(value, Mapping) else value))
    return not callable(value) or is_pure(value)
