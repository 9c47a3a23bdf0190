"""Unfolds a tree of transforms into the flat list of parts that one sample goes through."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tdaug.errors import RoleError
from tdaug.ops import Effect
from tdaug.pipeline.calling import Call
from tdaug.pipeline.canvas import Canvas
from tdaug.pipeline.checks import Needs
from tdaug.pipeline.options import DEFAULT, Options, after_conversion, nested
from tdaug.pipeline.scene import Scene
from tdaug.pipeline.stage import Stage
from tdaug.pipeline.vetting import vetted
from tdaug.rng import Rng

_MOVES = Effect.MOVES
_LOOKS_AT_ANNOTATIONS = Effect.MOVES | Effect.SELECTS


class Dice(NamedTuple):
    """Where one element's random streams come from."""

    key: tuple[int | str, ...]
    position: tuple[int, ...] = ()
    names: Sequence[str | None] = ()

    def rng(self, share_dims: Sequence[int | str] = (), label: tuple[int | str, ...] = ()) -> Rng:
        """A stream that is the same for elements that differ only along shared dims."""
        index, dims = self.position, len(self.position)
        if index and (share_dims or "time" in self.names):
            shared = {dim for dim, name in enumerate(self.names) if name in ("time", *share_dims)}
            for dim in share_dims:
                if dim not in self.names and not (isinstance(dim, int) and -dims <= dim < dims):
                    raise RoleError(
                        f"share_dims has {dim!r}, but the batch has {dims} dims, named "
                        f"{list(self.names)}."
                    )
                shared |= {dim % dims} if isinstance(dim, int) else set()
            index = tuple(i for dim, i in enumerate(index) if dim not in shared)
        while index and not index[0]:  # so a batch of one draws as its sample does
            index = index[1:]
        return Rng((*self.key, *index, *label))


class Run:
    """Steps that will be drawn in order and fused."""

    __slots__ = ("is_shared", "needs", "options", "rng", "steps")

    def __init__(self, options: Options, rng: Any = None, is_shared: bool = False) -> None:
        self.options, self.rng, self.is_shared, self.needs = options, rng, is_shared, Needs()
        self.steps: list[Any] = []

    def again(self, rng: Rng) -> "Run":
        """The same steps with other random numbers."""
        run = object.__new__(Run)
        run.options, run.rng, run.is_shared = self.options, rng, self.is_shared
        run.needs, run.steps = self.needs, self.steps
        return run

    def draw(self, scene: Scene) -> Stage:
        """Check the scene and draw each step's operations for it."""
        needs, rng = self.needs, self.rng
        scene.check(needs)
        canvas = Canvas(scene, self.is_shared)
        for step in self.steps:
            ops = step.draw(canvas, rng)
            if not step.is_built_in:
                ops = vetted(ops, canvas.size, step)
            elif (effects := step.effects) is not None:
                if effects & _MOVES:
                    canvas.add(ops, step)
                else:
                    canvas.ops += ops
                continue
            for op in ops:  # whatever a user's step declares, it shows its effects by what it draws
                needs.add(step, op.effects(canvas.size))
                canvas.add([op], step)
            scene.check(needs)
        return Stage(canvas.ops, scene.size, self.options, needs)


class Script:
    """Collects the parts as each transform's ``unfold`` adds them. It makes the random choices."""

    __slots__ = ("_converted", "_dice", "_labels", "_run", "_sealed", "options", "parts", "rng")

    def __init__(self, dice: Dice, options: Options = DEFAULT) -> None:
        self._dice, self.options, self.rng = dice, options, dice.rng(options.share_dims)
        self._run: Run | None = None
        self._sealed: Run | None = None
        self._converted = False
        self._labels: list[str] = []
        self.parts: list[Run | Call] = []

    @property
    def dim_names(self) -> Sequence[str | None]:
        """The names of the batch dims that the sample is an element of."""
        return self._dice.names

    def _current(self) -> Options:
        return after_conversion(self.options) if self._converted else self.options

    def _open(self, effects: int | None = None) -> Run:
        sealed, free = self._sealed, effects is not None and not effects & _LOOKS_AT_ANNOTATIONS
        if free and sealed is not None and sealed is self.parts[-1]:
            return sealed
        is_shared = bool(self.options.share_dims) or "time" in self._dice.names
        self._run = Run(self._current(), self.rng, is_shared)
        self.parts.append(self._run)
        return self._run

    def step(self, step: Any) -> None:
        """Add a transform that draws operations."""
        run = self._run or self._open(step.effects)
        run.steps.append(step)
        if step.effects:
            run.needs.add_in_order(step, step.effects)

    def expect(self, step: Any) -> None:
        """Check samples for all that a step might do, whichever of its branches is taken."""
        if step.effects:
            run = self._run or self._open(step.effects)
            run.needs.add_in_order(step, step.effects & ~Effect.NORMALISES)

    def call(self, function: Any, kind: type[Call] = Call) -> Any:
        """Add a callable on a whole sample, or another kind of part, and return that part."""
        self.parts.append(part := kind(function, self.rng.seed(), self._current()))
        self._run = None
        return part

    def divert(self) -> Run:
        """The run that the next steps go to. It is left out of the parts, for the caller to use."""
        run = self._open()
        self.parts.pop()
        return run

    def check_roles(self) -> None:
        """Have ``roles=`` matched against the keys that the sample has at this point."""
        self._open()

    def branch(self, label: str) -> "Script":
        """A script under the same options, with random streams of its own."""
        self._labels.append(label)
        key = (*self._dice.key, "branch", label, self._labels.count(label))
        return Script(self._dice._replace(key=key), self._current())

    @property
    def dice(self) -> Dice:
        return self._dice

    def split(self) -> None:
        """Have what came before applied before what comes next is drawn."""
        self._run = self._sealed = None

    def seal(self) -> None:
        """The same, but colour steps that come next may still be fused with what came before."""
        self._run, self._sealed = None, self._run or self._sealed

    def boxes_converted(self) -> None:
        """From here on ``roles=`` is out of date on the form of boxes."""
        self._converted = True

    def scope(self, options: Options, label: str, unfold: Callable[["Script"], None]) -> None:
        """Unfold steps under options of their own. ``label`` tells them from other such steps."""
        outer, rng = self.options, self.rng
        self.options = nested(outer, options)
        self.split()
        if options.share_dims:
            self._labels.append(label)
            self.rng = self._dice.rng(self.options.share_dims, (label, self._labels.count(label)))
        unfold(self)
        self.options, self.rng = outer, rng
        self.split()
