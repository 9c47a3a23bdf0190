"""Transforms that run others for some epochs only, or several times side by side."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral

from tdaug.epoch import Epoch
from tdaug.ops import Effect
from tdaug.pipeline.script import Script
from tdaug.pipeline.views import Viewing
from tdaug.rng import Rng
from tdaug.transforms.arguments import Arguments, FrozenDict
from tdaug.transforms.base import Step, unfold_each
from tdaug.transforms.compose import ByChance
from tdaug.transforms.mixes import Mix


@dataclass(frozen=True)
class Schedule(ByChance):
    """Apply ``transform`` from epoch ``start`` until just before ``stop``, which may be None.

    The epoch is 0 until ``set_epoch`` is called on the pipeline, or on a dataset that has it.
    """

    transform: Step
    epochs: Sequence[int | None]

    reads_epoch = True

    def __post_init__(self) -> None:
        self._set(transforms=(self.transform,), _epoch=Epoch())
        super().__post_init__()
        check, wanted = Arguments(self), "(start, stop) with 0 <= start <= stop, or stop=None"
        if not isinstance(self.epochs, list | tuple) or len(self.epochs) != 2:
            check.refuse("epochs", wanted, TypeError)
        start, stop = self.epochs
        ends = [
            end for end in (start, start if stop is None else stop) if isinstance(end, Integral)
        ]
        if len(ends) < 2 or not 0 <= int(ends[0]) <= int(ends[1]):
            check.refuse("epochs", wanted)
        check.store("epochs", (int(ends[0]), None if stop is None else int(stop)))

    def set_epoch(self, epoch: int) -> None:
        self._epoch.set(epoch)
        super().set_epoch(epoch)

    def choose(self, rng: Rng) -> Iterable[Step]:
        (start, stop), epoch = self.epochs, self._epoch.value
        return self.transforms if start <= epoch and (stop is None or epoch < stop) else ()


@dataclass(frozen=True, init=False, repr=False)
class Views(ByChance):
    """``Views(name=pipeline, ...)`` draws each pipeline apart, and nests its result under ``name``.

    Images and their annotations move into the views. Other leaves, such as a label, stay on top.
    """

    views: Mapping[str, Step]

    def __init__(self, /, **views: Step) -> None:
        self._set(views=FrozenDict(views), transforms=tuple(views.values()))
        if not views:
            raise ValueError("Views needs at least one view, as in Views(left=aug, right=aug).")
        super().__post_init__()
        if any(isinstance(step, Mix) for step in self.walk()):
            raise ValueError("A mix cannot be inside Views. Put it before them.")
        self._set(effects=Effect.NONE)

    def unfold(self, script: Script) -> None:
        if script.options.roles and not script.parts:
            script.check_roles()  # later steps find other keys
        part = script.call(self, Viewing)
        part.views = {}
        for name, step in self.views.items():
            branch = script.branch(name)
            unfold_each([step], branch)
            part.views[name] = branch.parts

    def __repr__(self) -> str:
        return f"Views({', '.join(f'{name}={step!r}' for name, step in self.views.items())})"
