"""Refuse a job that plainly cannot fit in this machine's memory."""

import psutil


def physical_memory() -> int:
    return psutil.virtual_memory().total


def check_fits_in_memory(n_bytes: float, what: str, advice: str) -> None:
    total = physical_memory()
    if n_bytes > total:
        raise MemoryError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB, but this machine has "
            f"{total / 2**30:,.1f} GiB. {advice}"
        )
