"""Many arrays in a few files, each a ``.npy`` vector of bytes that is named by its checksum.

Files never change. A save keeps each earlier file whose blocks are all still needed, so growth
appends, and no array of a removed image stays behind.
"""

import io
import mmap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_128, xxh3_128_hexdigest

from skpmg.persistence._encoding import PLAIN_DTYPES
from skpmg.persistence._errors import ModelFileError
from skpmg.persistence._folder import ARRAY_FILE, damaged, matches_its_name, write_whole
from skpmg.persistence._types import IN_MEMORY

_ALIGNMENT = 64
_FILE_BYTES = 1 << 26
# Each mapped file holds a descriptor, of which a process has about a thousand.
_MOST_FILES = 128

File = dict[str, Any]  # name, size, and for each block its checksum and offset


def write_arrays(
    folder: Path, arrays: Sequence[tuple[str, np.ndarray]], earlier: Sequence[File]
) -> tuple[list[File], list[list[Any]]]:
    """Write what the earlier files lack. Return the manifest's lists of files and of arrays."""
    digests = [xxh3_128_hexdigest(_bytes_of(array)) for _, array in arrays]
    kinds: dict[str, dict[str, np.ndarray]] = {}
    for (kind, array), digest in zip(arrays, digests, strict=True):
        kinds.setdefault(kind, {})[digest] = array
    limit = max(_FILE_BYTES, sum(array.nbytes for _, array in arrays) // _MOST_FILES)
    files = list(_still_needed(folder, earlier, kinds, limit))
    for file in files:
        for digest in file["blocks"]:
            del kinds[_kind_of(file)][digest]
    for kind, blocks in kinds.items():
        files += [_write_file(folder, kind, batch) for batch in _batches(blocks, limit)]
    files.sort(key=lambda file: file["name"])
    places = {
        (_kind_of(file), digest): (number, offset)
        for number, file in enumerate(files)
        for digest, offset in file["blocks"].items()
    }
    return files, [
        [*places[kind, digest], array.dtype.str, array.shape, _order_of(array)]
        for (kind, array), digest in zip(arrays, digests, strict=True)
    ]


def read_arrays(folder: Path, manifest: Mapping[str, Any], verify: bool) -> list[np.ndarray]:
    """Return read-only views of the files for the large kinds, and copies for the rest."""
    contents = [_open_file(folder, file, verify) for file in manifest["files"]]
    is_copied = [_kind_of(file) == IN_MEMORY for file in manifest["files"]]
    arrays = []
    for number, offset, dtype, shape, order in manifest["arrays"]:
        if np.dtype(dtype).kind not in PLAIN_DTYPES:
            raise damaged(folder, f"it lists an array of type {dtype!r}")
        array: np.ndarray = np.ndarray(shape, dtype, contents[number], offset, order=order)
        arrays.append(array.copy("K") if is_copied[number] else array)
    return arrays


def _kind_of(file: File) -> str:
    return file["name"].partition("-")[0]


def _order_of(array: np.ndarray) -> Any:
    """The layout is kept, since it decides the order in which BLAS sums."""
    return "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"


def _bytes_of(array: np.ndarray) -> Any:
    return np.asarray(array).ravel(_order_of(array)).view(np.uint8).data


def _still_needed(
    folder: Path, earlier: Sequence[File], kinds: Mapping[str, Mapping[str, Any]], limit: int
) -> Iterator[File]:
    small = [file for file in earlier if file["size"] < limit // 2]
    merged = small if len(small) > _MOST_FILES else []
    for file in earlier:
        if file not in merged and file["blocks"].keys() <= kinds.get(_kind_of(file), {}).keys():
            try:
                _open_file(folder, file, verify=True)
            except ModelFileError:
                continue  # so saving again repairs a folder
            yield file


def _batches(blocks: Mapping[str, np.ndarray], limit: int) -> Iterator[dict[str, np.ndarray]]:
    batch, size = {}, 0
    for digest, array in blocks.items():
        batch[digest], size = array, size + array.nbytes
        if size >= limit:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def _write_file(folder: Path, kind: str, blocks: Mapping[str, np.ndarray]) -> File:
    pieces, offsets, size = [], {}, 0
    for digest, array in blocks.items():
        padding = -array.nbytes % _ALIGNMENT
        pieces += [_bytes_of(array), bytes(padding)]
        offsets[digest], size = size, size + array.nbytes + padding
    header = io.BytesIO()
    description = {"descr": "|u1", "fortran_order": False, "shape": (size,)}
    np.lib.format.write_array_header_1_0(header, description)  # a multiple of 64 bytes
    pieces.insert(0, header.getvalue())
    checksum = xxh3_128()
    for piece in pieces:
        checksum.update(piece)
    name, start = f"{kind}-{checksum.hexdigest()}.npy", header.tell()
    write_whole(folder / name, pieces)
    return {
        "name": name,
        "size": start + size,
        "blocks": {k: start + v for k, v in offsets.items()},
    }


def _open_file(folder: Path, file: File, verify: bool) -> np.ndarray:
    if not ARRAY_FILE.fullmatch(file["name"]):
        raise damaged(folder, f"it lists a file named {file['name']!r}")
    path = folder / file["name"]
    try:
        stream = path.open("rb", buffering=0)
    except FileNotFoundError:
        raise damaged(folder, f"{file['name']} is missing") from None
    with stream:
        if (size := stream.seek(0, io.SEEK_END)) != file["size"]:
            raise damaged(path, f"it has {size:,} bytes instead of {file['size']:,}")
        if verify and not matches_its_name(path, stream):
            raise damaged(path, "it does not match its checksum")
        return np.frombuffer(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
