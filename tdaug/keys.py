"""Keys as tensordict spells them: a string at the top level, a tuple of strings below it."""

Key = str | tuple[str, ...]
ROOT: Key = ()


def parts(key: Key) -> tuple[str, ...]:
    return (key,) if isinstance(key, str) else key


def canonical(key: Key) -> Key:
    """The one spelling of a key: ``("image",)`` becomes ``"image"``."""
    if isinstance(key, str):
        return key
    if not isinstance(key, tuple | list) or not all(isinstance(part, str) for part in key):
        raise TypeError(f"A key is a string or a tuple of strings, not {key!r}.")
    return key[0] if len(key) == 1 else tuple(key)


def name_of(key: Key) -> str:
    return key if isinstance(key, str) else key[-1]


def parent_of(key: Key) -> Key:
    return canonical(parts(key)[:-1])


def child_of(node: Key, name: str) -> Key:
    return name if node == ROOT else (*parts(node), name)


def is_within(key: Key, node: Key) -> bool:
    """Whether ``key`` is ``node`` or lies below it."""
    return parts(key)[: len(parts(node))] == parts(node)
