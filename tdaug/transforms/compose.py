"""Transforms made of other transforms."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from numbers import Real
from typing import Any, Never

from tdaug.keys import Key, canonical
from tdaug.pipeline import inputs, plan
from tdaug.pipeline.explaining import Explanation
from tdaug.pipeline.options import DEFAULT, SETTINGS, Backend, Options
from tdaug.pipeline.pixels import cpu_engine
from tdaug.pipeline.script import Script
from tdaug.rng import Rng, Seed
from tdaug.roles import Role, checked
from tdaug.transforms.arguments import Arguments, FrozenDict
from tdaug.transforms.base import Combinator, Step, unfold_each
from tdaug.transforms.reshaping import Cut, call_in_halves, cuts_of


@dataclass(frozen=True, repr=False)
class Compose(Combinator):
    """Apply transforms in order, fused. Any callable on a TensorDict can be one of them.

    Args:
        roles: What leaves are, where their types and names do not say.
        keys: The only leaves or subtrees to transform.
        share_dims: Batch dims, by position or name, whose elements share one draw.
        min_size: An object that is cut to a side under this many pixels is dropped.
        min_visibility: So is one that is cut to under this share of its area.
        refit_boxes: Draw upright boxes tight around their masks, as after a rotation.
        backend: ``"cpu"`` for the compiled kernels, ``"torch"``, or ``"auto"``.
        fuse: If False, each operation is a pass of its own.
        record: Leave the plan of the whole call in the output, under ``"plan"``.
    """

    transforms: Sequence[Step]
    _: KW_ONLY
    roles: Mapping[Key, Role] | None = None
    keys: Sequence[Key] | None = None
    share_dims: Sequence[int | str] = ()
    min_size: float = 1.0
    min_visibility: float = 0.0
    refit_boxes: bool = False
    backend: Backend = "auto"
    fuse: bool = True
    record: bool = False

    chooses_steps = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check = Arguments(self)
        check.number("min_size", 0)
        check.probability("min_visibility")
        if check.choice("backend", ("auto", "cpu", "torch")) != "torch":
            cpu_engine()  # or each forked worker of each epoch would spend half a second on it
        check.flag("fuse")
        check.flag("refit_boxes")
        if check.flag("record"):
            self._set(recorder=plan.record, apart=True)
        if self.roles is not None:
            check.store("roles", FrozenDict(checked(self.roles)))
        if self.keys is not None:
            if isinstance(self.keys, str) or not self.keys:
                check.refuse("keys", "a list of keys")
            check.store("keys", tuple(map(canonical, self.keys)))
        if not isinstance(self.share_dims, list | tuple) or not all(
            isinstance(dim, int | str) for dim in self.share_dims
        ):
            check.refuse("share_dims", "a list of positions or names of batch dims")
        share_dims = check.store("share_dims", tuple(self.share_dims))
        settings = {name: getattr(self, name) for name in SETTINGS}
        differs = any(value != getattr(DEFAULT, name) for name, value in settings.items())
        is_scope = bool(differs or self.keys or share_dims)
        if is_scope or self.roles:
            keys = (tuple(self.keys),) if self.keys else ()
            roles = {**self.options.roles, **(self.roles or {})}
            self._set(is_scope=is_scope, options=Options(roles, keys, share_dims, **settings))
        # Run in halves, it would record only the second. Run whole, it refuses such a step.
        self._set(cuts=() if self.recorder else tuple(self._cuts()))

    def _cuts(self) -> Iterator[Cut]:
        for i, step in enumerate(self.transforms):
            before, after = self.transforms[:i], self.transforms[i + 1 :]
            for at, head, tails in cuts_of(step):
                # The head resolves the roles, and the samples then carry them to the tails.
                steps: list[Step] = [*before, head] if head else [*before]
                roles = self.options.roles or None
                rests = (replace(self, transforms=(tail, *after), roles=None) for tail in tails)
                yield Cut(at, replace(self, transforms=steps, roles=roles), tuple(rests))

    def __call__(self, *given: Any, seed: Seed | None = None, **named: Never) -> Any:
        if named:
            raise inputs.named_error(named)
        if self.cuts:
            return call_in_halves(self, given, seed)
        return inputs.run(self, given, seed)

    def explain(self, sample: Any, seed: Seed = 0) -> Explanation:
        """With a ``FiveCrop`` or a ``TenCrop``, it speaks of the first crop."""
        cut = next((cut for cut in self.cuts if cut.step.reshapes(())), None)
        whole = self if cut is None else Compose([cut.head, cut.tails[0]])
        return super().explain(sample, seed) if whole is self else whole.explain(sample, seed)

    def unfold(self, script: Script) -> None:
        if self.is_scope:
            label = " ".join(type(step).__name__ for step in self.transforms)
            script.scope(self.options, label, self.unfold_outermost)
        else:
            unfold_each(self.transforms, script)

    def unfold_outermost(self, script: Script) -> None:
        unfold_each(self.transforms, script)

    def __repr__(self) -> str:
        changed = (f for f in fields(self)[1:] if getattr(self, f.name) != f.default)
        options = "".join(f", {f.name}={getattr(self, f.name)!r}" for f in changed)
        return f"Compose({list(self.transforms)!r}{options})"


class ByChance(Combinator):
    """Base of the combinators whose steps differ from one sample to the next."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(cut.step.reshapes(()) for step in self.transforms for cut in cuts_of(step)):
            Arguments(self).refuse("transforms", "free of FiveCrop and TenCrop, which add a dim")


@dataclass(frozen=True)
class RandomApply(ByChance):
    """Apply all of ``transforms`` with probability ``p``, and otherwise none."""

    transforms: Sequence[Step]
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        Arguments(self).probability()

    def choose(self, rng: Rng) -> Iterable[Step]:
        return self.transforms if rng.chance(self.p) else ()


@dataclass(frozen=True)
class RandomChoice(ByChance):
    """Apply one of ``transforms``. ``p`` is a weight for each, and they need not sum to one."""

    transforms: Sequence[Step]
    p: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(_weights=_weights(self, "p"))

    def choose(self, rng: Rng) -> Iterable[Step]:
        return (rng.choice(self.transforms, self._weights),)


@dataclass(frozen=True)
class RandomOrder(ByChance):
    """Apply all of ``transforms``, in a random order."""

    transforms: Sequence[Step]

    def choose(self, rng: Rng) -> Iterable[Step]:
        return rng.shuffled(self.transforms)


@dataclass(frozen=True)
class SomeOf(ByChance):
    """With probability ``p``, pick ``n`` of ``transforms`` and apply them in the listed order.

    ``n`` is a count or a (least, most) pair. With ``replace``, one can be picked several times.
    """

    transforms: Sequence[Step]
    n: int | Sequence[int] = 1
    replace: bool = False
    p: float = 1.0
    weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check, weights = Arguments(self), _weights(self, "weights")
        check.probability()
        most = math.inf if check.flag("replace") else sum(map(bool, weights))
        counts = check.numbers("n", (1, 2), 0, most, whole=True)
        if len(counts) == 2:
            check.pair("n", whole=True)
        self._set(_weights=weights, _counts=(counts[0], counts[-1]))

    def choose(self, rng: Rng) -> Iterable[Step]:
        weights, picked = list(self._weights), []
        for _ in range(rng.integer(*self._counts) if rng.chance(self.p) else 0):
            picked.append(rng.choice(range(len(weights)), weights))
            if not self.replace:
                weights[picked[-1]] = 0
        return [self.transforms[i] for i in sorted(picked)]


def _weights(owner: Combinator, name: str) -> tuple[float, ...]:
    check, count = Arguments(owner), len(owner.transforms)
    if not count:
        check.refuse("transforms", "at least one transform")
    if getattr(owner, name) is None:
        return (1.0,) * count
    if isinstance(getattr(owner, name), Real):
        check.refuse(name, "a list with a weight for each transform", TypeError)
    weights = check.numbers(name, (count,), 0)
    if not any(weights):
        check.refuse(name, "above zero for some transform")
    return check.store(name, weights)
