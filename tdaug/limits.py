"""The largest sizes that tdaug accepts."""

MAX_PIXELS = 2**30
"""Height times width of any image that is read or made."""
