"""One sample on its way through a pipeline."""

from typing import Any

from tdaug.containers import untyped
from tdaug.keys import Key
from tdaug.pipeline.calling import Call
from tdaug.pipeline.checks import check_roles_match
from tdaug.pipeline.layout import Content
from tdaug.pipeline.pixels import Allocate, allocate_alone
from tdaug.pipeline.scene import Scene
from tdaug.pipeline.script import Dice, Run, Script
from tdaug.pipeline.stage import Stage
from tdaug.pipeline.undecoded import decoded


class Job:
    """Making a job makes its random choices among steps. Running it draws and applies them."""

    __slots__ = ("content", "done", "parts")

    def __init__(self, transform: Any, content: Content, dice: Dice) -> None:
        script = Script(dice, transform.options)
        transform.unfold_outermost(script)
        self.content = content
        self.parts = script.parts or [Run(script.options)]
        self.done: list[Stage | Call] = []

    @property
    def calls_out(self) -> bool:
        """Whether it runs code that is not ours, which may not be safe in a thread."""
        return any(isinstance(part, Call) for part in self.parts)

    def run(self, allocate: Allocate = allocate_alone) -> Content:
        """The transformed sample. ``allocate`` gives the memory for the last part's pixels."""
        given = content = self.content
        unmatched: set[Key] | None = None
        for part in self.parts:
            if isinstance(part, Call):
                content = content._replace(
                    leaves={k: decoded(v) for k, v in content.leaves.items()}
                )
                content = part.apply(content, set(map(id, given.leaves.values())))
                self.done.append(part)
                continue
            with untyped():
                scene = Scene(content, part.options)
                missing = scene.layout.unmatched
                unmatched = missing if unmatched is None else unmatched & missing
                last = part is self.parts[-1]
                if unmatched and (last or not self.calls_out):  # a callable may yet add the key
                    check_roles_match(unmatched, content.leaves)
                stage = part.draw(scene)
                content = stage.apply(scene, allocate if last else allocate_alone)
            self.done.append(stage)
        return content
