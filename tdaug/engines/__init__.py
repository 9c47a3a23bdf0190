"""The code that touches pixels. An engine carries out operations, and knows no transform."""
