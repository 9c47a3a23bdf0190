"""One sample on its way through a pipeline."""

from typing import Any

from tdaug.containers import untyped
from tdaug.keys import Key
from tdaug.ops import Effect
from tdaug.pipeline.calling import Call
from tdaug.pipeline.checks import check_roles_match
from tdaug.pipeline.layout import Content
from tdaug.pipeline.options import Options
from tdaug.pipeline.pixels import Allocate, allocate_alone
from tdaug.pipeline.scene import Scene
from tdaug.pipeline.script import Dice, Run, Script
from tdaug.pipeline.stage import Stage
from tdaug.pipeline.undecoded import decoded


def _copying(options: Options) -> Run:
    run = Run(options)
    run.needs.effects = Effect.COPIES
    return run


class Job:
    """Making a job makes its random choices among steps. Running it draws and applies them."""

    __slots__ = ("_unmatched", "content", "done", "parts")

    def __init__(self, transform: Any, content: Content, dice: Dice) -> None:
        script = Script(dice, transform.options)
        transform.unfold_outermost(script)
        self.content = content
        self.parts = script.parts or [_copying(script.options)]
        self.done: list[Stage | Call] = []
        self._unmatched: set[Key] | None = None

    @property
    def calls_out(self) -> bool:
        """Whether it runs code that is not ours, which may not be safe in a thread."""
        return any(isinstance(part, Call) for part in self.parts)

    def run(self, allocate: Allocate = allocate_alone) -> Content:
        """The transformed sample. ``allocate`` gives the memory for the last part's pixels."""
        content = self.content
        for part in self.parts:
            if isinstance(part, Call):
                content = self.called(part, content)
                continue
            with untyped():
                scene = self.scene(part, content)
                stage = part.draw(scene)
                content = stage.apply(scene, allocate if part is self.parts[-1] else allocate_alone)
            self.done.append(stage)
        return content

    def called(self, call: Call, content: Content) -> Content:
        content = content._replace(leaves={k: decoded(v) for k, v in content.leaves.items()})
        content = call.apply(content, set(map(id, self.content.leaves.values())))
        self.done.append(call)
        return content

    def scene(self, run: Run, content: Content) -> Scene:
        """The sample as a run meets it. A key in ``roles=`` has to be there for some run."""
        scene = Scene(content, run.options)
        missing = scene.layout.unmatched
        self._unmatched = missing = (
            missing if self._unmatched is None else self._unmatched & missing
        )
        if missing and (run is self.parts[-1] or not self.calls_out):  # a callable may add the key
            check_roles_match(missing, content.leaves)
        return scene
