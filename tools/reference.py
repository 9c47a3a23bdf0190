"""Writes docs/api.md from the signatures and docstrings: python tools/reference.py"""

import enum
import inspect
import re
import textwrap
from pathlib import Path
from types import ModuleType
from typing import Any, Never

import tdaug as ta

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
HEAD = """# API reference

Every public name, with `import tdaug as ta`. `python tools/reference.py` writes this page.
"""
METHODS = {
    "Transform": ("__call__", "explain", "plan", "set_epoch", "draw"),
    "Batch": ("map", "map_iter"),
    "Plan": ("__call__", "invert"),
}


def call_of(name: str, value: Any) -> str:
    """The signature without its types, which an editor shows."""
    parameters = inspect.signature(value).parameters.values()
    shown = (p for p in parameters if p.name != "self" and p.annotation is not Never)
    bare = [p.replace(annotation=p.empty) for p in shown]
    return name + re.sub(r"<(\w+\.\w+): [^>]*>", r"\1", str(inspect.Signature(bare)))


def prose(value: Any) -> str:
    text = (inspect.getdoc(value) or "").replace("``", "`")
    text, _, arguments = text.partition("\nArgs:\n")
    text = re.sub(r"^>>> .*?(?=\n\n|\Z)", r"```pycon\n\g<0>\n```", text, flags=re.S | re.M)
    items = re.sub(r"^(\*?\w+):", r"- `\1`:", textwrap.dedent(arguments), flags=re.M)
    return f"{text.strip()}\n\n{items.replace('    ', '  ')}".strip()


def entry(name: str, value: Any) -> str:
    if isinstance(value, enum.EnumType):
        return (
            f"### {name}\n\ntorchvision's own: {', '.join(f'`{n}`' for n in value.__members__)}.\n"
        )
    if not callable(value):
        return f"### {name}\n\n`{value!r}`\n"
    call = "" if name.endswith("Error") else f"`{call_of(name, value)}`\n\n"
    methods = [
        f"**`{call_of('' if method == '__call__' else '.' + method, getattr(value, method))}`** "
        f"{prose(getattr(value, method))}\n"
        for method in METHODS.get(name, ())
    ]
    return "\n".join([f"### {name}\n\n{call}{prose(value)}\n", *methods])


def page() -> str:
    public = {name: getattr(ta, name) for name in sorted(ta.__all__, key=str.lower)}
    modules = {n: v for n, v in public.items() if isinstance(v, ModuleType) and n != "transforms"}
    transforms = {
        n: v for n, v in public.items() if isinstance(v, type) and issubclass(v, ta.Transform)
    }
    rest = {
        n: v for n, v in public.items() if n not in transforms and not isinstance(v, ModuleType)
    }
    sections = {"Containers and functions": rest, "Transforms": transforms} | {
        f"ta.{name}": {each: getattr(module, each) for each in module.__all__}
        for name, module in modules.items()
    }
    parts = [HEAD]
    for title, values in sections.items():
        parts += [f"## {title}\n", *(entry(name, value) for name, value in values.items())]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
