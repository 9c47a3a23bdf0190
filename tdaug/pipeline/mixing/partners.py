"""Where a mix finds its partners: in the batch, or in a dataset."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tdaug.containers import flatten, untyped
from tdaug.pipeline.calling import Call, copied
from tdaug.pipeline.job import Job
from tdaug.pipeline.layout import Content
from tdaug.pipeline.mixing.labels import Labels
from tdaug.pipeline.script import Dice
from tdaug.pipeline.steps import Detour, Part, Step, job_of, settings_of, steps_of
from tdaug.rng import Rng

_reading = threading.local()


class Party:
    """The elements of a batch, as they are where they meet."""

    def __init__(self, contents: list[Content], dice: list[Dice]) -> None:
        self.contents, self._dice = contents, dice
        self._clips: dict[Any, tuple[list[list[int]], dict[int, tuple[int, int]]]] = {}

    def peers(self, index: int, share_dims: tuple[int | str, ...]) -> tuple[list[int], int]:
        """The elements that one may be mixed with, itself included, and its place among them.

        Of elements that share a draw, such as the frames of a clip, the first is mixed with
        another clip's first, and so on.
        """
        if share_dims not in self._clips:
            by_draw: dict[int, list[int]] = {}
            for i, dice in enumerate(self._dice):
                by_draw.setdefault(dice.rng(share_dims).seed(), []).append(i)
            clips = list(by_draw.values())
            places = {i: (c, t) for c, clip in enumerate(clips) for t, i in enumerate(clip)}
            self._clips[share_dims] = clips, places
        clips, places = self._clips[share_dims]
        clip, frame = places[index]
        return [each[frame % len(each)] for each in clips], clip


class Seat(NamedTuple):
    party: Party
    position: int


class Seated(Detour):
    """A part that may need the rest of the batch."""

    seat: Seat | None = None


def seat_all(parts: Iterable[Part], seat: Seat | None) -> None:
    for part in parts:
        if isinstance(part, Seated):
            part.seat = seat


class Meeting(Detour):
    """The last point that all elements pass before a mix, whether or not they then take it.

    Class labels become one-hot here, so that mixed and unmixed samples can share a batch.
    """

    function: Any
    """The ``Labels`` to make one-hot."""
    dice = Dice(())
    reached: Content | None = None
    """The sample at this point, if the batch has run the parts before it already."""
    earlier: Sequence[Any] = ()

    def apply(self, content: Content, borrowed: set[int]) -> Content:
        return self.reached or self.softened(content)

    def softened(self, content: Content) -> Content:
        with untyped():
            for labels in self.function:
                content = labels.softened(content, self.options)
        return content

    def steps(self) -> list[Step]:
        return [*steps_of(self.earlier), Met(*settings_of(self.options), self.function)]

    def again(self, rng: Rng) -> "Meeting":
        return Meeting(self.function, 0, self.options)


@dataclass(frozen=True)
class Met(Step):
    labels: tuple[Labels, ...]

    def part(self, source: Any = None) -> Meeting:
        return Meeting(self.labels, 0, self.options)  # type: ignore[arg-type]

    def lines(self) -> list[str]:
        return [f"one-hot labels of {n} classes" for each in self.labels if (n := each.num_classes)]


def first_meeting(parts: Sequence[Part]) -> int | None:
    return next((i for i, part in enumerate(parts) if isinstance(part, Meeting)), None)


def meet(jobs: list[Job], run_all: Callable[[list[Job]], list[Content]]) -> None:
    """Take every job as far as its first meeting, and tell its mixes where the others are."""
    stops = [stop for job in jobs if (stop := first_meeting(job.parts)) is not None]
    if len(stops) < len(jobs):
        return
    heads = [job_of(job.parts[:stop], job.content) for job, stop in zip(jobs, stops, strict=True)]
    reached = run_all(heads) if any(stops) else [job.content for job in jobs]
    meetings: list[Any] = [job.parts[stop] for job, stop in zip(jobs, stops, strict=True)]
    contents = [each.softened(content) for each, content in zip(meetings, reached, strict=True)]
    party = Party(contents, [meeting.dice for meeting in meetings])
    for i, (job, meeting) in enumerate(zip(jobs, meetings, strict=True)):
        job.parts = job.parts[stops[i] :]
        edits = any(type(part) is Call for part in job.parts)  # a callable may write in place
        meeting.reached = _copied(contents[i]) if edits else contents[i]
        meeting.earlier = heads[i].done if stops[i] else ()
        seat_all(job.parts, Seat(party, i))


def _copied(content: Content) -> Content:
    with untyped():
        return content._replace(leaves={key: copied(leaf) for key, leaf in content.leaves.items()})


def read(source: Any, index: int, seed: int | None) -> Content:
    """One sample of a dataset. One of ours has its transform run under ``seed``, or left out."""
    active = vars(_reading).setdefault("sources", set())
    if id(source) in active:
        raise RuntimeError(
            "Reading from source= runs the mix again, without end. Give the mix a copy of the "
            "dataset that has no transform."
        )
    active.add(id(source))
    try:
        if not is_ours(source):
            sample = source[index]
        elif seed is None:
            sample = source.read(index)
        else:
            sample = source.transformed(index, source.transform, (seed,))
    finally:
        active.remove(id(source))
    if not isinstance(sample, Mapping) or getattr(sample, "batch_size", None):
        raise TypeError(
            f"source[{index}] is a {type(sample).__name__}, but a mix needs one sample as a "
            "TensorDict or a dict. Name its parts, as in ta.Sample(image=image, label=label)."
        )
    return Content(*flatten(sample), getattr(sample, "roles", {}))


def is_ours(source: Any) -> bool:
    """Whether it is one of ``ta.datasets``, which can be read without its transform."""
    return hasattr(source, "transformed") and hasattr(source, "read")
