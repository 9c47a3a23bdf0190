"""Pictures of samples, with every role drawn."""

from tdaug.viz.showing import preview, show

__all__ = ["preview", "show"]
