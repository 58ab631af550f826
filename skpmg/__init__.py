"""Label every pixel of an image from a few labelled ones."""

__version__ = "0.1.0"
