"""Runs the jobs of a batch in lock step for the torch engine: all draw, and then all execute."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tdaug.containers import untyped
from tdaug.ops import Effect
from tdaug.pipeline.calling import Call
from tdaug.pipeline.collecting import collection_paused
from tdaug.pipeline.hosting import Visitors, small_keys
from tdaug.pipeline.job import Job
from tdaug.pipeline.layout import Content
from tdaug.pipeline.pixels import suits_kernels
from tdaug.pipeline.rounds import Turn, applied, element
from tdaug.pipeline.script import Run
from tdaug.pipeline.steps import job_of
from tdaug.pipeline.undecoded import Undecoded
from tdaug.pipeline.views import Viewing

_PLACES = Effect.MOVES | Effect.SELECTS | Effect.EDITS


def suits(jobs: Sequence[Job]) -> bool:
    """Whether the torch engine will have work in these jobs, to judge by the first one's leaves."""
    if any(part.options.backend == "torch" for job in jobs for part in job.parts):
        return True
    with untyped():
        return any(map(_needs_torch, jobs[0].content.leaves.values()))


def _needs_torch(leaf: Any) -> bool:
    if not isinstance(leaf, Tensor) or leaf.dim() < 2 or type(leaf) is Undecoded:
        return False
    return not suits_kernels(leaf) or (leaf.dtype == torch.float64 and leaf.dim() > 2)


def run(jobs: Sequence[Job]) -> list[Content]:
    """What each job's own ``run`` would give."""
    contents, visitors = [job.content for job in jobs], Visitors()
    # Counting from the end puts every last part in one round, and so its results in one buffer.
    for left in range(max(len(job.parts) for job in jobs), 0, -1):
        parts = {i: job.parts[-left] for i, job in enumerate(jobs) if len(job.parts) >= left}
        calls = {i: part for i, part in parts.items() if isinstance(part, Call)}
        with untyped():
            visitors.send_back({i: contents[i].leaves for i in calls})
        _make_views([(call, contents[i]) for i, call in calls.items() if isinstance(call, Viewing)])
        for i, call in calls.items():
            with element(i):
                contents[i] = jobs[i].called(call, contents[i])
        runs = {i: part for i, part in parts.items() if not isinstance(part, Call)}
        with untyped(), collection_paused():
            _advance(jobs, runs, contents, visitors)
    with untyped():
        visitors.send_back({i: content.leaves for i, content in enumerate(contents)})
    return contents


def _make_views(viewings: list[tuple[Viewing, Content]]) -> None:
    """Run each view for all samples, before ``Views`` would do so for one at a time."""
    for name in dict.fromkeys(name for viewing, _ in viewings for name in viewing.views):
        having = [(viewing, content) for viewing, content in viewings if name in viewing.views]
        jobs = [job_of(viewing.views[name], content) for viewing, content in having]
        if any(type(leaf) is Undecoded for job in jobs for leaf in job.content.leaves.values()):
            return
        for (viewing, _), job, result in zip(having, jobs, run(jobs), strict=True):
            viewing.made = {**viewing.made, name: (result, job.done)}


def _advance(
    jobs: Sequence[Job], runs: dict[int, Run], contents: list[Content], visitors: Visitors
) -> None:
    scenes, wanted = {}, []
    for i, part in runs.items():
        with element(i):
            scene = scenes[i] = jobs[i].scene(part, contents[i])
        if part.needs.effects & _PLACES and scene.layout.others:  # a draw may look at the boxes
            scene.leaves = scene.leaves.copy()
            wanted += [(i, scene.leaves, key) for key in small_keys(scene.layout, scene.leaves)]
    visitors.fetch(wanted)
    turns = []
    for i, part in runs.items():
        with element(i):
            turns.append(Turn(i, scenes[i], part.draw(scenes[i])))
    for turn, content in zip(turns, applied(turns), strict=True):
        contents[turn.index] = content
        jobs[turn.index].done.append(turn.stage)
