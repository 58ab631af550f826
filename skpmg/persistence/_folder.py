"""A model's folder: files that appear whole or not at all, and the manifest that lists them."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock
from xxhash import xxh3_128, xxh3_128_hexdigest

from skpmg.persistence._errors import ModelFileError

FORMAT_VERSION = 1
MANIFEST = "skpmg-model.json"
ARRAY_FILE = re.compile(r"[a-z]+-[0-9a-f]{32}\.npy")
_PARTIAL, _LOCK = "skpmg-model.partial", "skpmg-model.lock"
_HEAD = re.compile(rb'\{"format":"skpmg","version":(\d{1,9}),')
_BODY = re.compile(rb'"checksum":"([0-9a-f]{32})","model":(.*)\}\r?\n', re.DOTALL)


def damaged(path: Path, cause: str) -> ModelFileError:
    return ModelFileError(
        f"{path} is damaged: {cause}. Restore the folder from a copy, or save the model again."
    )


def matches_its_name(path: Path, stream: Any) -> bool:
    """Tell whether an open array file has the checksum that it is named by."""
    # Read, not mapped: the pages would count as this process's memory.
    checksum, buffer = xxh3_128(), memoryview(bytearray(1 << 18))
    stream.seek(0)
    while count := stream.readinto(buffer):
        checksum.update(buffer[:count])
    return path.stem.endswith(checksum.hexdigest())


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not folder.exists():
        raise FileNotFoundError(f"There is no folder {folder}.")
    if not path.is_file():
        raise ModelFileError(
            f"{folder} is not a saved model: it has no {MANIFEST}. Pass a folder that skpmg.save "
            "has finished writing."
        )
    text = path.read_bytes()
    _check_version(text, folder)
    head = _HEAD.match(text)
    body = head and _BODY.fullmatch(text, head.end())
    if not body or xxh3_128_hexdigest(body[2]).encode() != body[1]:
        raise damaged(path, "it does not match its checksum")
    return json.loads(body[2])


def _check_version(text: bytes, folder: Path) -> None:
    # Looser than `_HEAD`, since a later version may be laid out differently.
    found = re.search(rb'"version"\s*:\s*(\d{1,9})', text[:200])
    if found and int(found[1]) != FORMAT_VERSION:
        raise ModelFileError(
            f"{folder} holds a model in version {int(found[1])} of the format, but this skpmg "
            f"knows only version {FORMAT_VERSION}. Upgrade skpmg, which is older than the model."
        )


def write_manifest(folder: Path, model: dict[str, Any]) -> None:
    """Switch the folder to a new model, whose array files are all in place."""
    body = json.dumps(model, separators=(",", ":"), allow_nan=False).encode()
    head = f'"format":"skpmg","version":{FORMAT_VERSION},"checksum":"{xxh3_128_hexdigest(body)}"'
    _flush_folder(folder)
    write_whole(folder / MANIFEST, [b"{", head.encode(), b',"model":', body, b"}\n"])
    _flush_folder(folder)


def write_whole(path: Path, pieces: Iterable[Any]) -> None:
    partial = path.with_name(_PARTIAL)
    partial.unlink(missing_ok=True)
    with partial.open("xb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())
    os.replace(partial, path)


def _flush_folder(folder: Path) -> None:
    """Make the renames so far outlast a power cut."""
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[dict[str, Any] | None]:
    """Hold a folder for one save, and yield its manifest if it has a sound one.

    However the save ends, the files that the manifest then lacks are deleted.
    """
    _check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / _LOCK):
        earlier = _sound_manifest(folder)
        try:
            yield earlier
        finally:
            _sweep(folder, _names_in(earlier))


def _check_destination(folder: Path) -> None:
    if (folder / MANIFEST).is_file():
        _check_version((folder / MANIFEST).read_bytes(), folder)
    elif folder.exists() and not (folder.is_dir() and all(map(_is_ours, folder.iterdir()))):
        raise FileExistsError(
            f"{folder} exists and is not a saved model, so it is left as it is. "
            "Pass a new or empty folder."
        )


def _is_ours(path: Path) -> bool:
    """Whether an interrupted first save, or `storage`, left this file."""
    return path.match("skpmg-*.chunk") or path.name in (_PARTIAL, _LOCK) or _is_array_file(path)


def _is_array_file(path: Path) -> bool:
    """A user's file may have such a name too, but not the checksum that goes with it."""
    if ARRAY_FILE.fullmatch(path.name):
        with contextlib.suppress(OSError), path.open("rb", buffering=0) as stream:
            return matches_its_name(path, stream)
    return False


def _names_in(manifest: dict[str, Any] | None) -> set[str]:
    return {file["name"] for file in manifest["files"]} if manifest else set()


def _sound_manifest(folder: Path) -> dict[str, Any] | None:
    try:
        return read_manifest(folder)
    except ModelFileError:
        return None


def _sweep(folder: Path, earlier: set[str]) -> None:
    manifest = _sound_manifest(folder)
    unused = {_PARTIAL}
    # A damaged manifest may yet be restored from a copy, and would need its files.
    if manifest is not None or not (folder / MANIFEST).exists():
        others = set(os.listdir(folder)) - _names_in(manifest)
        unused.update(name for name in others if name in earlier or _is_array_file(folder / name))
    for name in unused:
        with contextlib.suppress(OSError):  # Windows keeps a mapped file; a later save gets it
            (folder / name).unlink()
