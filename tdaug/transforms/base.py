"""The base classes of all transforms."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.context import get_spawning_popen
from typing import TYPE_CHECKING, Any, Never

from tdaug import rng
from tdaug.ops import Op
from tdaug.pipeline import inputs
from tdaug.pipeline.canvas import Canvas
from tdaug.pipeline.explaining import Explanation, explain
from tdaug.pipeline.mixing.partners import Meeting
from tdaug.pipeline.options import DEFAULT, Options
from tdaug.pipeline.plan import Plan, Plans, draw
from tdaug.pipeline.script import Script
from tdaug.rng import Rng, Seed

Step = Callable[[Any], Any]
"""One of our transforms, or any callable from a TensorDict to a TensorDict."""


class Transform:
    """A frozen dataclass with one method, ``draw``. It holds no pixel code and no state."""

    __slots__ = ("__dict__", "__weakref__", "_routine")  # a cache, which copies do not take

    takes_seed = True
    options: Options = DEFAULT
    is_scope = False
    """Whether it runs under options of its own, and so is fused apart from its neighbours."""
    effects: int | None = None
    """The ``Effect`` flags of all that it may draw. If given, an ambiguous sample is refused on
    the first call, and not on the first draw that it matters to."""
    is_built_in = False
    """Whether the class is ours, so that what it draws needs no checks."""
    needs_batch = False
    """Whether it holds a mix that takes its partners from the batch."""
    meeting: tuple[Any, ...] | None = None
    """If samples have to meet before it, for a mix, the labels that then become one-hot."""
    recorder: Any = None
    """What adds the plan to a result, if that is asked for."""
    apart = False
    """Whether each element of a dense batch needs a job of its own."""
    chooses_steps = False
    """Whether the steps that it holds can differ from one sample to the next."""
    reads_epoch = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.is_built_in = cls.__module__.startswith("tdaug.")

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        """The operations for one sample."""
        raise NotImplementedError(f"{type(self).__name__} has to define draw(canvas, rng).")

    def __call__(self, *given: Any, seed: Seed | None = None, **named: Never) -> Any:
        """Transform a TensorDict, a dict, an image, or an image and its targets.

        Without a ``seed``, one is taken from torch's global generator.
        """
        if named:
            raise inputs.named_error(named)
        return inputs.run(self, given, seed)

    def explain(self, sample: Any, seed: Seed = 0) -> Explanation:
        """A table of each leaf's role, the reason and its group, and the passes of one draw."""
        return explain(self, sample, seed)

    def plan(self, *given: Any, seed: Seed | None = None) -> Plan | Plans:
        """What a call would draw, as a value: ``plan(sample)`` applies it, and it can invert."""
        return draw(self, given, seed)

    def set_epoch(self, epoch: int) -> None:
        """Tell every ``Schedule`` inside which epoch begins, in running workers too."""
        for step in getattr(self, "transforms", ()):
            if hasattr(step, "set_epoch"):
                step.set_epoch(epoch)

    def walk(self) -> Iterator["Transform"]:
        """This transform and all of ours inside it."""
        yield self
        for step in getattr(self, "transforms", ()):
            if isinstance(step, Transform):
                yield from step.walk()

    def meet(self, script: Script) -> None:
        if self.meeting is not None:
            script.call(self.meeting, Meeting).dice = script.dice

    def unfold(self, script: Script) -> None:
        """Add to the script the steps that one sample goes through."""
        script.step(self)

    def unfold_outermost(self, script: Script) -> None:
        """The same, on a script that already has this transform's options."""
        self.unfold(script)

    def culprit(self, effect: int) -> str:
        """The name to give in a message about this effect."""
        return type(self).__name__

    def _set(self, **values: Any) -> None:
        """Store checked arguments, and what follows from them, while being built."""
        self.__dict__.update(values)

    if TYPE_CHECKING:  # for what `_set` stores

        def __getattr__(self, name: str) -> Any: ...

    def __getstate__(self) -> dict[str, Any]:
        spawning = get_spawning_popen() is not None and rng.rank()
        return {**self.__dict__, "_rank": rng.rank()} if spawning else self.__dict__

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "_rank" in state:
            rng.inherit_rank(self.__dict__.pop("_rank"))


class Combinator(Transform):
    """A transform that chooses among others. It has one method, ``choose``."""

    transforms: Sequence[Step]

    chooses_steps = True

    def choose(self, rng: Rng) -> Iterable[Step]:
        """The steps for one sample, in order."""
        raise NotImplementedError

    def __post_init__(self) -> None:
        name, given = type(self).__name__, self.transforms
        if not isinstance(given, Iterable):
            raise TypeError(f"{name} takes a list of transforms, not {given!r}.")
        steps = tuple(given)
        for step in steps:
            if isinstance(step, type) or not callable(step):
                raise TypeError(f"{name} takes transforms, such as ta.Resize(224), not {step!r}.")
        ours = [step for step in steps if isinstance(step, Transform)]
        effects = 0
        declared: dict[Any, Any] = {}
        for step in ours:
            effects |= 0 if step.is_scope else step.effects or 0
            for key, role in step.options.roles.items():
                if declared.setdefault(key, role) != role:
                    raise ValueError(f"{name}: {key!r} is declared {declared[key]} and {role}.")
        self._set(
            transforms=steps, effects=effects, options=Options(declared) if declared else DEFAULT
        )
        for step in ours:
            names = ("needs_batch", "recorder", "apart")
            self._set(**{name: getattr(step, name) for name in names if getattr(step, name)})
            if step.meeting is not None:
                self._set(meeting=tuple(dict.fromkeys((*(self.meeting or ()), *step.meeting))))

    def unfold(self, script: Script) -> None:
        if self.meeting is not None:
            self.meet(script)
        script.expect(self)
        unfold_each(self.choose(script.rng), script)

    def culprit(self, effect: int) -> str:
        steps = (step for step in self.transforms if isinstance(step, Transform))
        inner = next((step for step in steps if (step.effects or 0) & effect), None)
        return inner.culprit(effect) if inner else super().culprit(effect)


def unfold_each(steps: Iterable[Step], script: Script) -> None:
    for step in steps:
        if isinstance(step, Transform):
            step.unfold(script)
        else:
            script.call(step)
