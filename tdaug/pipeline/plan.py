"""What a pipeline drew for a sample, as a value that can be applied again or inverted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tensordict import TensorDictBase
from torch import Tensor

from tdaug import roles as role_kinds
from tdaug.annotations.edits import ConvertBoxes
from tdaug.containers import assemble, collate, untyped
from tdaug.containers.joining import rows
from tdaug.containers.tree import is_node
from tdaug.errors import RoleError
from tdaug.keys import Key
from tdaug.pipeline import inputs
from tdaug.pipeline.batches import content_of, jobs_of, run_jobs
from tdaug.pipeline.inverting import inverted
from tdaug.pipeline.job import Job
from tdaug.pipeline.layout import Content
from tdaug.pipeline.mixing.partners import meet
from tdaug.pipeline.options import DEFAULT, Options
from tdaug.pipeline.scene import Scene
from tdaug.pipeline.script import Dice, Run, Script
from tdaug.pipeline.steps import Step, indented, steps_of
from tdaug.pipeline.views import Viewed
from tdaug.rng import Seed
from tdaug.roles import Role, checked

KEY = "plan"


@dataclass(frozen=True, repr=False)
class Plan:
    """The drawn steps of one sample. Get one from ``aug.plan(sample)`` or ``record=True``."""

    steps: tuple[Step, ...]
    skeletons: tuple[tuple[Key, Role], ...] = ()
    """The roles that the sample's keypoints carried, which predicted ones need too."""

    @staticmethod
    def of(job: Job) -> "Plan":
        carried = job.content.roles.items()
        points = [item for item in carried if isinstance(item[1], role_kinds.Keypoints)]
        return Plan(steps_of(job.done), tuple(points))

    def __call__(self, *given: Any, source: Any = None) -> Any:
        """Apply the same steps again, to a sample of the same size or to each in a batch.

        A plan that has been pickled needs the ``source`` of its mixes again.
        """
        return inputs.run(_Replaying(self, source), given, 0)

    def invert(
        self, predictions: Any, roles: Mapping[Key, Role] | None = None, *,
        ignore_callables: bool = False,
    ) -> Any:  # fmt: skip
        """Map boxes, keypoints, masks and score maps from the plan's output back to its input.

        It takes a TensorDict, a dict or one tensor. A float tensor of the output's height and
        width is a score map, and is interpolated. No row is dropped, and boxes are clipped.
        """
        bare = isinstance(predictions, Tensor)
        if not (bare or isinstance(predictions, Mapping) or is_node(predictions)):
            raise TypeError(
                f"invert takes a TensorDict, a dict or a tensor, not {type(predictions).__name__}."
            )
        if getattr(predictions, "batch_size", None):
            return collate(
                self.invert(row, roles, ignore_callables=ignore_callables)
                for row in rows(predictions)
            )
        content = content_of({"prediction": predictions} if bare else predictions)
        known = dict(self.skeletons)
        for step in self.steps:  # after a conversion, it is anyone's guess which form a model gives
            known |= step.options.roles
        if any(_converts_boxes(step) for step in self.steps):
            known = {k: role for k, role in known.items() if not isinstance(role, role_kinds.Boxes)}
        result = inverted(self.steps, content, known, checked(roles), ignore_callables)
        if bare:
            return result.leaves["prediction"]
        return assemble(*result, device=getattr(predictions, "device", None))

    def view(self, name: str) -> "Plan":
        """The plan of one of the views that ``Views`` made."""
        for i, step in enumerate(self.steps):
            if isinstance(step, Viewed) and name in (views := dict(step.views)):
                steps = (*self.steps[:i], *views[name], *self.steps[i + 1 :])
                return Plan(steps, self.skeletons)
        names = [name for s in self.steps if isinstance(s, Viewed) for name, _ in s.views]
        raise KeyError(f"The plan has no view {name!r}. Its views are {names}.")

    def __repr__(self) -> str:
        return "\n".join(["Plan:", *(indented(self.steps) or ["  nothing"])])

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self.steps, self.skeletons)

    @staticmethod
    def _gathered(column: list[Any]) -> "Plans":
        """What ``batch["plan"]`` gives."""
        return Plans(each if isinstance(each, Plan) else Plan._gathered(each) for each in column)


def _converts_boxes(step: Step) -> bool:
    return any(isinstance(op, ConvertBoxes) for op in getattr(step, "ops", ()))


class Plans(list[Any]):
    """The plan of each element of a batch: a list, nested like the batch dims.

    Its slices, copies and sums are ``Plans`` too.
    """

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Plans(found) if isinstance(index, slice) else found

    def __add__(self, other: list[Any]) -> "Plans":  # type: ignore[override]
        return Plans(super().__add__(other))

    def __reduce__(self) -> tuple[Any, ...]:
        return Plans, (list(self),)  # older versions of torch.load fill only plain lists

    def copy(self) -> "Plans":
        return Plans(self)

    def __call__(self, *given: Any, source: Any = None) -> Any:
        """Apply each plan to its element."""
        replaying = _Replaying(self, source)
        batch = inputs.gathered(replaying, given[0] if len(given) == 1 else given)
        if size := getattr(batch, "batch_size", None):
            _check_count(size[0], len(self), "samples")
        return inputs.run(replaying, given, 0)

    def invert(
        self, predictions: Any, roles: Mapping[Key, Role] | None = None, **options: Any
    ) -> Any:
        """Invert each element's predictions. A list or a tensor gives a list, else a Batch."""
        whole = isinstance(predictions, Mapping) or is_node(predictions)
        each = _elements(predictions, len(self)) if whole else list(predictions)
        _check_count(len(each), len(self), "predictions")
        pairs = zip(Plan._gathered(self), each, strict=True)
        results = [plan.invert(own, roles, **options) for plan, own in pairs]
        return collate(results) if whole else results


def _elements(predictions: Any, count: int) -> Sequence[Any]:
    if getattr(predictions, "batch_size", None):
        return rows(inputs.as_tensordict(predictions))
    columns = {
        key: _elements(value, count) if isinstance(value, Mapping) else value
        for key, value in predictions.items()
    }
    for key, column in columns.items():
        _check_count(len(column), count, f"rows of {key!r}")
    return [{key: column[i] for key, column in columns.items()} for i in range(count)]


def _check_count(found: int, plans: int, what: str) -> None:
    if found != plans:
        raise ValueError(f"There are {plans} plans and {found} {what}. Give one for each plan.")


@dataclass
class _Replaying:
    """Stands for a transform."""

    plans: Plan | Plans
    source: Any
    options: Options = DEFAULT
    recorder = None
    apart = True

    @property
    def needs_batch(self) -> bool:
        return isinstance(self.plans, Plans)

    def unfold_outermost(self, script: Script) -> None:
        plan: Any = self.plans
        for i in script.dice.position:
            plan = plan if isinstance(plan, Plan) else plan[i]
        if not isinstance(plan, Plan):
            raise ValueError(
                f"These are the plans of a batch of {len(plan)}. Give them a batch with those "
                "dims, or take one plan: plans[i](sample)."
            )
        script.parts += [step.part(self.source) for step in plan.steps]


def draw(transform: Any, given: tuple[Any, ...], seed: Seed | None) -> Plan | Plans:
    """Pixels are computed only as far as a later draw may depend on them."""
    key = inputs.seed_key(seed)
    data = inputs.gathered(transform, given[0] if len(given) == 1 else given)
    if not getattr(data, "batch_size", None):
        content = content_of(data) if is_node(data) else inputs.loose_content(transform, data)
        return _drawn(Job(transform, content, Dice(key)))
    batch = inputs.as_tensordict(data)
    jobs = jobs_of(transform, batch, key)
    if transform.needs_batch:
        meet(jobs, run_jobs)
    return _nested(iter(map(_drawn, jobs)), batch)


def _drawn(job: Job) -> Plan:
    last = job.parts[-1]
    if not isinstance(last, Run) or last.options.roles:  # only a whole run checks roles=
        job.run()
        return Plan.of(job)
    job.parts = job.parts[:-1]
    content = job.run()
    with untyped():
        job.done.append(last.draw(Scene(content, last.options)))
    return Plan.of(job)


def _nested(plans: Any, batch: TensorDictBase) -> Plans:
    if batch.batch_dims == 1:
        return Plans(next(plans) for _ in range(batch.batch_size[0]))
    return Plans(_nested(plans, row) for row in rows(batch))


def record(job: Job, result: Content) -> Content:
    """The result of a job with its plan among the leaves."""
    if KEY in result.leaves or KEY in result.nodes:
        raise RoleError(
            f"record=True stores its plan under {KEY!r}, which the sample has already. Rename or "
            "remove that key first."
        )
    return result._replace(leaves={**result.leaves, KEY: Plan.of(job)})
