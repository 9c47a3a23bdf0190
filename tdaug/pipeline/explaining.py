"""Says what a pipeline takes each leaf to be, and which passes will run."""

from typing import Any

from tensordict import TensorDictBase, is_tensorclass

from tdaug.annotations.route import Route
from tdaug.containers import untyped
from tdaug.errors import RoleError
from tdaug.fuse import General, Pass
from tdaug.keys import ROOT
from tdaug.ops import Filter
from tdaug.pipeline.batches import content_of, jobs_of
from tdaug.pipeline.calling import Call
from tdaug.pipeline.canvas import split
from tdaug.pipeline.fit import check_ops
from tdaug.pipeline.hosting import small_keys
from tdaug.pipeline.inputs import as_tensordict, loose_content
from tdaug.pipeline.job import Job
from tdaug.pipeline.layout import Layout
from tdaug.pipeline.mixing.partners import Meeting, Party, Seat, seat_all
from tdaug.pipeline.pixels import allocate_alone, engine_for, passes_for
from tdaug.pipeline.scene import Scene
from tdaug.pipeline.script import Dice
from tdaug.pipeline.stage import Stage
from tdaug.pipeline.steps import Detour, indented
from tdaug.rng import Seed, key_of
from tdaug.roles import Flow, Mask


class Explanation(str):
    """Text that a prompt or a notebook shows as it is."""

    def __repr__(self) -> str:
        return str(self)


def explain(transform: Any, given: Any, seed: Seed) -> Explanation:
    """For a batch, it speaks of the first element. A refusal is reported, not raised."""
    key = key_of(seed)
    if not (isinstance(given, TensorDictBase) or is_tensorclass(given)):
        job = Job(transform, loose_content(transform, given), Dice(key))
    elif given.batch_size:
        job = jobs_of(transform, as_tensordict(given), key)[0]
    else:
        job = Job(transform, content_of(given), Dice(key))
    with untyped():
        lines = _table(Scene(job.content, transform.options).layout)
    lines += ["", f"Passes, for the draw of seed={seed!r}:"]
    content = job.content
    try:
        for part in job.parts:
            if isinstance(part, Detour):
                content = part.apply(content, set())
                lines += indented(part.steps())
                if isinstance(part, Meeting) and getattr(given, "batch_size", None):
                    seat_all(job.parts, Seat(Party([content], [Dice(key)]), 0))  # its own partner
                continue
            if isinstance(part, Call):
                lines.append(f"  call {part.function!r}")
                content = part.apply(content, set(map(id, content.leaves.values())))
                continue
            with untyped():
                scene = Scene(content, part.options)
                stage = part.draw(scene)
                lines += _passes(stage, scene)
                if part is not job.parts[-1]:
                    content = stage.apply(scene, allocate_alone)
    except RoleError as error:
        lines.append(f"  Refused: {error}")
    lines += [f"  Refused: roles= names {key!r}, which is missing." for key in _unmatched(job)]
    return Explanation("\n".join(lines))


def _unmatched(job: Job) -> set[Any]:
    with untyped():
        return set() if job.calls_out else Scene(job.content, job.parts[0].options).layout.unmatched


def _table(layout: Layout) -> list[str]:
    rows = [("key", "role", "why", "group")]
    for key, (role, why, group) in layout.findings.items():
        shown = "-" if group is None else "top level" if group == ROOT else repr(group)
        if key not in layout.scope:
            role, why = None, "outside keys="
        rows.append((repr(key), "untouched" if role is None else repr(role), why, shown))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _passes(stage: Stage, scene: Scene) -> list[str]:
    lines, ops = [], stage.pixel_ops
    for key, image in scene.images.items():
        if key in scene.layout.undecoded:  # it will be on the CPU
            image = image.new_empty((), device="cpu").expand(image.size())
        engine = engine_for(key, image, stage.options, check_ops(key, image, ops)[3])
        if engine == "reference":
            lines += [f"  {key!r} (reference): {op!r}" for op in ops]
            continue
        for each in passes_for(image, ops, stage.options):
            lines.append(f"  {key!r} ({engine}): {_describe(each)}")
    return lines + (_through_host(stage, scene) if stage.annotates else [])


def _through_host(stage: Stage, scene: Scene) -> list[str]:
    """The annotations on another device that the host has to see."""
    layout, route = scene.layout, Route(split(stage.ops)[0], scene.size)
    away = [key for key in layout.others if not scene.leaves[key].is_cpu]
    flows = [key for key in away if isinstance(layout.roles[key], Flow) and not route.is_affine]
    names = list(map(repr, small_keys(layout, scene.leaves) + flows))
    masks = [key for group in layout.groups for key in group.masks if key in away]
    names += [f"the extents of {key!r}" for key in masks if isinstance(layout.roles[key], Mask)]
    return [f"  through the host: {', '.join(names)}"] if names else []


def _describe(each: Pass | Filter) -> str:
    if isinstance(each, Filter):
        return repr(each)
    words, resample = [], each.resample
    if resample is not None:
        if isinstance(resample, General):
            kind = f"{'antialiased ' * bool(resample.shrunk)}{resample.interpolation} general warp"
        elif resample.interpolation:
            kind = f"{'antialiased ' * resample.antialias}{resample.interpolation} separable resize"
        else:
            kind = "exact copy"
        words.append(f"{kind} to {resample.size[0]} x {resample.size[1]}")
    if each.recolours:
        steps = [*map(repr, each.steps), f"store as {str(each.dtype).removeprefix('torch.')}"]
        words.append(f"colour pass ({', '.join(steps)})")
    return ", then ".join(words) or "exact copy"
