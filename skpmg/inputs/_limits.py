"""The largest inputs that are accepted."""

MAX_SIDE = 60_000
MAX_PIXELS = 2**27
MAX_CHANNELS = 512
MAX_CLASSES = 4096
MAX_LABEL = 2**31 - 1

SIZE_ADVICE = (
    f"The limit is {MAX_SIDE:,} pixels a side and {MAX_PIXELS:,} in all. "
    "Cut it into tiles, and pass their origin as `groups`."
)


def check_size(height: int, width: int, name: str) -> None:
    """Refuse an empty or oversized image or mask."""
    if height == 0 or width == 0:
        raise ValueError(f"{name} is empty: it has {height} × {width} pixels.")
    if max(height, width) > MAX_SIDE or height * width > MAX_PIXELS:
        raise ValueError(f"{name} has {height:,} × {width:,} pixels. {SIZE_ADVICE}")
