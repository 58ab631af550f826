"""List the images in a folder."""

import os
import re
from pathlib import Path

from skpmg.inputs._files import IMAGE_SUFFIXES, suffix_of


def list_files(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """Return the files under a folder that have one of the extensions, 2 before 10.

    Dot files and the folders that archivers and file servers add are left out.
    """
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {folder}.")
    paths = []
    visited = set()  # links may form a cycle
    for parent, folders, names in os.walk(folder, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith((".", "__MACOSX", "@eaDir"))
            and os.path.realpath(os.path.join(parent, name)) not in visited
        ]
        paths += [Path(parent, n) for n in names if n[0] != "." and suffix_of(n) in suffixes]
    return sorted(paths, key=_natural_order)


def _natural_order(path: Path) -> tuple[list, str]:
    parts = re.split(r"(\d+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(path)
