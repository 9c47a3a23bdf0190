"""The part of a job that brings in partners and mixes them, and what a plan keeps of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tdaug.containers import untyped
from tdaug.errors import RoleError
from tdaug.geometry import Size
from tdaug.ops import Effect
from tdaug.pipeline.calling import Call
from tdaug.pipeline.checks import Needs, check_roles_match
from tdaug.pipeline.layout import Content
from tdaug.pipeline.mixing.partners import (
    Meeting,
    Seat,
    Seated,
    first_meeting,
    is_ours,
    read,
    seat_all,
)
from tdaug.pipeline.scene import Scene
from tdaug.pipeline.script import Run
from tdaug.pipeline.stage import Stage
from tdaug.pipeline.steps import (
    Fused,
    Part,
    Step,
    indented,
    job_of,
    redrawn,
    settings_of,
    steps_of,
    wrong_size,
)
from tdaug.rng import Rng


class Partner(NamedTuple):
    position: int
    in_batch: bool
    seed: int | None
    """For the source's own transform, if that is run."""


class Mixing(Seated):
    """Each partner goes through the same steps as the sample has, with draws of its own."""

    function: Any
    """The transform."""
    source: Any = None
    before: Sequence[Part] = ()
    after: Run | None = None
    """The steps that are fused into a mosaic."""

    def apply(self, content: Content, borrowed: set[int]) -> Content:
        rng, contents = Rng((self.seed,)), [content]
        self._guests = []
        for partner, parts in self._invite(rng):
            contents.append(self._fetch(partner))
            seat = self.seat
            seat_all(
                parts, Seat(seat.party, partner.position) if seat and partner.in_batch else seat
            )
            done: list[Stage | Call] = []
            if parts:
                job = job_of(parts, contents[-1])
                contents[-1], done = job.run(), job.done
            self._guests.append((partner, done))
        needs = Needs()
        needs.add(self.function, Effect.MOVES | Effect.DROPS)
        with untyped():
            scenes = [Scene(each, self.options) for each in contents]
            if scenes[0].layout.unmatched and self._keys_are_as_given():
                check_roles_match(scenes[0].layout.unmatched, content.leaves)
            for scene in scenes:
                scene.check(needs)
            self._sizes = tuple(scene.size for scene in scenes)
            self._op, self._stage = self._draw(scenes, rng), None
            if self.after is None:
                return self._op.apply(scenes)
            self._stage = self._op.draw_after(scenes, self.after)
            return self._op.apply(scenes, self._stage)

    def _keys_are_as_given(self) -> bool:
        return all(isinstance(part, Run | Meeting | Mixing) for part in self.before)

    def _draw(self, scenes: list[Scene], rng: Rng) -> Any:
        return self.function.draw_mix(scenes, rng)

    def _invite(self, rng: Rng) -> Iterator[tuple[Partner, list[Part]]]:
        mix, before = self.function, self.before
        if self.source is None:
            seat = self._seat()
            peers, place = seat.party.peers(seat.position, self.options.share_dims)
            partners = [Partner(peers[i], True, None) for i in mix.pick(len(peers), place, rng)]
            before = before[(first_meeting(before) or 0) + 1 :]
        else:
            if not (count := len(self.source)):
                raise ValueError(f"The source of {type(mix).__name__} is empty.")
            seeded = self._runs_source_transform()
            partners = [
                Partner(rng.integer(0, count - 1), False, rng.seed() if seeded else None)
                for _ in range(mix.partners)
            ]
        for partner in partners:
            own = Rng((rng.seed(),))
            yield partner, [redrawn(part, own) for part in before]

    def _runs_source_transform(self) -> bool:
        """Not if it holds this mix: the steps before the mix are then the partner's transform."""
        transform: Any = self.source.transform if is_ours(self.source) else None
        inside = list(transform.walk()) if hasattr(transform, "walk") else []
        if transform is None or any(getattr(s, "source", None) is self.source for s in inside):
            return False
        runs = (getattr(part, "after", part) for part in self.before)
        here = any(isinstance(r, Run) and r.needs.effects & Effect.NORMALISES for r in runs)
        if here and any((step.effects or 0) & Effect.NORMALISES for step in inside):
            raise RoleError(
                f"A partner of {type(self.function).__name__} would be normalised twice: by the "
                "source's transform, and by the steps before the mix. Use a source without one."
            )
        return True

    def _seat(self) -> Seat:
        if self.seat is None:
            raise RoleError(
                f"{self.function.culprit(0)} takes its partners from the batch, but got one sample."
                " Call it on a batch, as ta.Collate(transform) does, or give it source=dataset."
            )
        return self.seat

    def _fetch(self, partner: Partner) -> Content:
        if partner.in_batch:
            contents = self._seat().party.contents
            if partner.position >= len(contents):
                raise RoleError(
                    f"The plan mixes in batch[{partner.position}], but this batch has "
                    f"{len(contents)} samples. Apply all its plans to the whole batch."
                )
            return contents[partner.position]
        if self.source is None:
            raise RoleError(
                "This plan mixes in samples of a dataset, which it does not keep once it is "
                "pickled or stored. Call plan(sample, source=dataset)."
            )
        return read(self.source, partner.position, partner.seed)

    def steps(self) -> list[Step]:
        partners = tuple((partner, steps_of(done)) for partner, done in self._guests)
        after = None if self._stage is None else Fused.of(self._stage)
        step = Mixed(*settings_of(self.options), self._op, self._sizes, partners, after)
        object.__setattr__(step, "source", self.source)
        return [step]

    def again(self, rng: Rng) -> "Mixing":
        part = Mixing(self.function, rng.seed(), self.options)
        part.source, part.before = self.source, self.before
        part.after = self.after and redrawn(self.after, rng)
        return part


class _Remixing(Mixing):
    function: "Mixed"
    given_source: Any = None

    def _invite(self, rng: Rng) -> Iterator[tuple[Partner, list[Part]]]:
        for partner, steps in self.function.partners:
            yield partner, [step.part(self.given_source) for step in steps]

    def _keys_are_as_given(self) -> bool:
        return False

    def _draw(self, scenes: list[Scene], rng: Rng) -> Any:
        for scene, size in zip(scenes, self.function.sizes, strict=True):
            if scene.size != size:
                raise wrong_size(scene.layout.spatial[0], scene.size, size)
        return self.function.op


@dataclass(frozen=True)
class Mixed(Step):
    op: Any
    sizes: tuple[Size, ...]
    partners: tuple[tuple[Partner, tuple[Step, ...]], ...]
    after: Fused | None

    source = None
    """Not a field, so that a dataset is never pickled or stored with a plan."""

    def part(self, source: Any = None) -> Mixing:
        part = _Remixing(self, 0, self.options)  # type: ignore[arg-type]
        part.source, part.given_source = self.source if source is None else source, source
        part.after = self.after.part() if self.after else None
        return part

    def culprit(self, effect: int) -> str:
        return "The plan's mix"

    def lines(self) -> list[str]:
        lines = [str(self.op)]
        for partner, steps in self.partners:
            lines.append(f"  with {'batch' if partner.in_batch else 'source'}[{partner.position}]")
            lines += [f"  {line}" for line in indented(steps)]
        return lines + (self.after.lines() if self.after else [])
