"""The one error for a folder that cannot be loaded."""


class ModelFileError(ValueError):
    """A folder holds no model, or one that is damaged or in another version of the format."""
