"""The base classes of all transforms."""

from collections.abc import Callable, Iterable, Sequence
from multiprocessing.context import get_spawning_popen
from typing import TYPE_CHECKING, Any

from tdaug import rng
from tdaug.ops import Op
from tdaug.pipeline import inputs
from tdaug.pipeline.canvas import Canvas
from tdaug.pipeline.explaining import Explanation, explain
from tdaug.pipeline.options import DEFAULT, Options
from tdaug.pipeline.script import Script
from tdaug.rng import Rng, Seed

Step = Callable[[Any], Any]
"""One of our transforms, or any callable from a TensorDict to a TensorDict."""


class Transform:
    """A frozen dataclass with one method, ``draw``. It holds no pixel code and no state."""

    takes_seed = True
    options: Options = DEFAULT
    is_scope = False
    """Whether it runs under options of its own, and so is fused apart from its neighbours."""
    effects: int | None = None
    """The ``Effect`` flags of all that it may draw. If given, an ambiguous sample is refused on
    the first call, and not on the first draw that it matters to."""
    is_built_in = False
    """Whether the class is ours, so that what it draws needs no checks."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.is_built_in = cls.__module__.startswith("tdaug.")

    def draw(self, canvas: Canvas, rng: Rng) -> list[Op]:
        """The operations for one sample."""
        raise NotImplementedError(f"{type(self).__name__} has to define draw(canvas, rng).")

    def __call__(self, *given: Any, seed: Seed | None = None) -> Any:
        """Transform a TensorDict, a dict, an image, or an image and its targets.

        Without a ``seed``, one is taken from torch's global generator.
        """
        return inputs.run(self, given, seed)

    def explain(self, sample: Any, seed: Seed = 0) -> Explanation:
        """A table of each leaf's role, the reason and its group, and the passes of one draw."""
        return explain(self, sample, seed)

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

    def unfold(self, script: Script) -> None:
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
