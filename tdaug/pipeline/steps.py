"""The values that a plan is made of, and the way between them and the parts of a job."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Any

from tdaug.errors import RoleError
from tdaug.geometry import Matrix, Size
from tdaug.ops import Effect, Op, Warp
from tdaug.ops.paints import Blend
from tdaug.pipeline.calling import Call
from tdaug.pipeline.job import Job
from tdaug.pipeline.layout import Content
from tdaug.pipeline.options import DEFAULT, Options
from tdaug.pipeline.scene import Scene
from tdaug.pipeline.script import Dice, Run, Script
from tdaug.pipeline.stage import Stage
from tdaug.rng import Rng

Part = Run | Call
Settings = tuple[tuple[str, Any], ...]
"""The options that differ from their defaults, as plain values."""

_ENGINE = ("backend", "fuse")


@lru_cache(maxsize=1024)
def settings_of(options: Options) -> tuple[Settings, Settings]:
    """Those that decide the result, and those that decide only how it is computed."""
    names = [f.name for f in fields(options) if f.name != "share_dims"]
    changed = {n: getattr(options, n) for n in names if getattr(options, n) != getattr(DEFAULT, n)}
    if "roles" in changed:
        changed["roles"] = tuple(changed["roles"].items())
    engine = tuple((name, changed.pop(name)) for name in _ENGINE if name in changed)
    return tuple(changed.items()), engine


@lru_cache(maxsize=1024)
def _options(settings: Settings) -> Options:
    values = dict(settings)
    return Options(dict(values.pop("roles", ())), **values) if values else DEFAULT


@dataclass(frozen=True)
class Step(ABC):
    """What became of one part of a job. It holds no pixels."""

    settings: Settings
    engine: Settings = field(compare=False)

    @property
    def options(self) -> Options:
        return _options(self.settings + self.engine)

    @abstractmethod
    def part(self, source: Any = None) -> Any:
        """A part that does the same again. Mixes take their partners from ``source``."""

    @abstractmethod
    def lines(self) -> list[str]:
        """A description for people."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, f.name) for f in fields(self))


class Detour(Call):
    """A part of ours that runs jobs of its own. Unlike a callable, it remembers what it drew."""

    def steps(self) -> list[Step]:
        """What it did, once it has been applied."""
        raise NotImplementedError

    def again(self, rng: Rng) -> "Detour":
        """The same part with other random numbers."""
        raise NotImplementedError


@dataclass(frozen=True)
class Fused(Step):
    """Operations that run together, and the size of the canvas that they were drawn for."""

    size: Size
    effects: int
    ops: tuple[Op, ...]

    @staticmethod
    def of(stage: Stage) -> "Fused":
        return Fused(*settings_of(stage.options), stage.source, stage.needs.effects, (*stage.ops,))

    def part(self, source: Any = None) -> "Replay":
        return Replay(self)

    def culprit(self, effect: int) -> str:
        return "the plan"

    def lines(self) -> list[str]:
        keys = "".join(f" (on {', '.join(map(repr, keys))})" for keys in self.options.keys[-1:])
        lines, size = [], self.size
        for op in self.ops:
            lines.append((_describe(op, size) if isinstance(op, Warp) else repr(op)) + keys)
            size = op.size if isinstance(op, Warp) else size
        return lines


def _describe(warp: Warp, old: Size) -> str:
    matrix, (height, width) = warp.matrix, warp.size
    change = f"{old[0]} x {old[1]} to {height} x {width}"
    if matrix.is_exact and matrix == Matrix.shift(matrix.c, matrix.f):
        verb = "pad" if matrix.keeps_within(old, warp.size) else "crop"
        return f"{verb} {change}, from top {0 - matrix.f:g}, left {0 - matrix.c:g}"
    if matrix == Warp.resize(old, warp.size).matrix:
        return f"resize {change}, {warp.interpolation}"
    if warp.size == old and matrix in (Matrix.mirror_x(width), Matrix.mirror_y(height)):
        return "flip left to right" if matrix.a < 0 else "flip top to bottom"
    numbers = ", ".join(f"{value + 0:.4g}" for value in matrix[: 6 if matrix.is_affine else 8])
    return f"warp {change} by ({numbers}), {warp.interpolation}"


class Replay(Run):
    """A run that has been drawn already."""

    __slots__ = ("_blends_moves", "step")

    def __init__(self, step: Fused) -> None:
        super().__init__(step.options)
        self.step = step
        self._blends_moves = any(type(op) is Blend and op.warps for op in step.ops)
        self.needs.add(step, step.effects)

    def draw(self, scene: Scene) -> Stage:
        step = self.step
        scene.check(self.needs)
        if step.effects & (Effect.MOVES | Effect.MEASURES) and scene.size != step.size:
            raise wrong_size(scene.layout.spatial[0], scene.size, step.size)
        if self._blends_moves and scene.layout.others:
            raise RoleError(
                "The plan's AugMix was drawn for an image alone, and blends moves that "
                f"{scene.layout.others[0]!r} cannot follow. Draw the plan for the whole sample."
            )
        return Stage(list(step.ops), scene.size, self.options, self.needs)


def wrong_size(key: Any, size: Size, drawn_for: Size) -> RoleError:
    return RoleError(
        f"{key!r} has size {size}, but the plan was drawn for {drawn_for}. Give it data of that "
        "size, or draw another with aug.plan(sample)."
    )


@dataclass(frozen=True)
class Called(Step):
    """A callable, and the seed of torch's generator while it ran."""

    function: Callable[[Any], Any]
    seed: int

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Called) and self._identity() == other._identity()

    def _identity(self) -> tuple[Any, ...]:
        """Two bound methods are equal only if they have the very same owner, so take them apart."""
        method: Any = self.function
        parts = (method.__func__, method.__self__) if inspect.ismethod(method) else (method,)
        return self.settings, self.seed, *parts

    def part(self, source: Any = None) -> Call:
        return Call(self.function, self.seed, self.options)

    def lines(self) -> list[str]:
        return [f"call {getattr(self.function, '__name__', None) or repr(self.function)}"]


def steps_of(done: Iterable[Stage | Call]) -> tuple[Step, ...]:
    steps: list[Step] = []
    for each in done:
        if isinstance(each, Stage):
            steps.append(Fused.of(each))
        elif isinstance(each, Detour):
            steps += each.steps()
        else:
            steps.append(Called(*settings_of(each.options), each.function, each.seed))
    return tuple(steps)


def indented(steps: Iterable[Step]) -> list[str]:
    return [f"  {line}" for step in steps for line in step.lines()]


def redrawn(part: Any, rng: Rng) -> Any:
    """A part with the same steps, which will draw from ``rng``."""
    return part.again(rng) if isinstance(part, Detour | Run) else replace(part, seed=rng.seed())


@dataclass
class _Unfolded:
    """Stands for a transform whose choices have been made."""

    parts: Sequence[Part]
    options: Options = DEFAULT

    def unfold_outermost(self, script: Script) -> None:
        script.parts += self.parts


def job_of(parts: Sequence[Part], content: Content) -> Job:
    return Job(_Unfolded(parts), content, Dice(()))
