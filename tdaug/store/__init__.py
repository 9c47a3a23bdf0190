"""A typed, memory-mapped store of samples."""

from tdaug.store.loading import Store, load
from tdaug.store.saving import save

__all__ = ["Store", "load", "save"]
