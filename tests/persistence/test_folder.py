"""Damage is noticed, growth is appended, and a failed save loses nothing."""

import copy
import errno
import os
import shutil
import signal
import threading

import numpy as np
import pytest

import skpmg
from skpmg import LabelTransferClassifier
from skpmg.datasets import make_scenes
from skpmg.persistence import ModelFileError
from skpmg.persistence._folder import MANIFEST, read_manifest, write_manifest

X, y = make_scenes(8, shape=(32, 40), random_state=1)


@pytest.fixture(scope="module")
def small():
    return LabelTransferClassifier(unary="votes", pairwise_weight=0, classes=range(12)).fit(
        X[:5], y[:5]
    )


@pytest.fixture(scope="module")
def grown(small):
    return copy.copy(small).partial_fit(X[5:7], y[5:7])


@pytest.fixture
def folder(small, tmp_path):
    skpmg.save(small, tmp_path / "model")
    return tmp_path / "model"


def answer(model):
    return model.predict_proba(X[7:])[0].tobytes()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".lock"}


def flip(path, share):
    data = bytearray(path.read_bytes())
    data[int(share * (len(data) - 1))] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "first byte": lambda path: flip(path, 0),
    "middle": lambda path: flip(path, 0.5),
    "last byte": lambda path: flip(path, 1),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "empty": lambda path: os.truncate(path, 0),
    "longer": lambda path: path.write_bytes(path.read_bytes() + b"0"),
    "missing": os.remove,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_any_file_is_named_and_saving_again_repairs_it(damage, small, folder):
    whole = contents(folder)
    for name in whole:
        DAMAGE[damage](folder / name)
        with pytest.raises(ModelFileError, match=name):
            skpmg.load(folder)
        skpmg.save(small, folder)
        assert contents(folder) == whole


def test_sizes_are_checked_without_verification(small, folder):
    assert answer(skpmg.load(folder, verify=False)) == answer(small)
    DAMAGE["truncated"](next(folder.glob("library-*")))
    with pytest.raises(ModelFileError, match="bytes instead of"):
        skpmg.load(folder, verify=False)


def test_a_newer_model_is_neither_read_nor_overwritten(small, folder):
    path = folder / MANIFEST
    path.write_bytes(path.read_bytes().replace(b'"version":1', b'"version":2'))
    before = contents(folder)
    for attempt in (lambda: skpmg.load(folder), lambda: skpmg.save(small, folder)):
        with pytest.raises(ModelFileError, match=r"version 2 .* Upgrade"):
            attempt()
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model["types"].update({"collections.Counter": []}), "unknown type"),
        (lambda model: model["types"]["graph.Tree"].append("depth"), "has the fields"),
        (lambda model: model["files"][0].update(name="../other.npy"), "lists a file named"),
        (lambda model: model["arrays"][0].__setitem__(2, "|O"), "array of type"),
    ],
)
def test_a_manifest_names_only_known_things(change, message, folder):
    manifest = read_manifest(folder)
    change(manifest)
    write_manifest(folder, manifest)
    with pytest.raises(ModelFileError, match=message):
        skpmg.load(folder)


def test_what_is_not_a_model_is_left_alone(small, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for path in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(FileExistsError, match="not a saved model"):
            skpmg.save(small, path)
        with pytest.raises(ModelFileError, match="not a saved model"):
            skpmg.load(path)
    with pytest.raises(FileNotFoundError):
        skpmg.load(tmp_path / "nothing")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_growth_appends_and_keeps_the_users_files(grown, folder):
    (folder / "notes.txt").write_text("mine")
    kept = [*folder.glob("library-*"), *folder.glob("labels-*"), folder / "notes.txt"]
    before = [(path.stat().st_ino, path.stat().st_mtime_ns) for path in kept]
    skpmg.save(grown, folder)
    assert [(path.stat().st_ino, path.stat().st_mtime_ns) for path in kept] == before
    old, new = sorted(folder.glob("library-*"), key=lambda path: path not in kept)
    assert new.stat().st_size < old.stat().st_size / 2
    assert answer(skpmg.load(folder)) == answer(grown)


def test_a_removed_image_leaves_no_pixels_behind(small, folder):
    pixels = small.matcher_.index_.pyramid(2).levels[0].tobytes()
    assert any(pixels in data for data in contents(folder).values())
    skpmg.save(skpmg.load(folder).remove(X[2:3]), folder)
    assert not any(pixels in data for data in contents(folder).values())


def test_many_appends_do_not_pile_up_files(small, folder, monkeypatch):
    monkeypatch.setattr("skpmg.persistence._arrays._MOST_FILES", 6)
    model = copy.copy(small)
    for image, labels in zip(*make_scenes(6, shape=(32, 40), random_state=2), strict=True):
        skpmg.save(model.partial_fit([image], [labels]), folder)
        assert len(list(folder.glob("*.npy"))) <= 6 + 5
    assert answer(skpmg.load(folder)) == answer(model)


def interrupt_at(step, interrupt, patch):
    """Call `interrupt` in place of the step-th flush, rename or deletion."""
    calls = iter(range(10**6))

    def guarded(original):
        return lambda *args, **kw: interrupt() if next(calls) == step else original(*args, **kw)

    for name in ("fsync", "replace", "unlink"):
        patch.setattr(os, name, guarded(getattr(os, name)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("is_first", [False, True], ids=["append", "first save"])
def test_a_save_killed_at_any_step_leaves_a_whole_model(is_first, small, grown, folder, tmp_path):
    old, new, seen = None if is_first else answer(small), answer(grown), []
    for step in range(100):
        work = tmp_path / str(step)
        work.mkdir() if is_first else shutil.copytree(folder, work)
        if (child := os.fork()) == 0:
            try:
                die = lambda: os.kill(os.getpid(), signal.SIGKILL)  # noqa: E731
                interrupt_at(step, die, pytest.MonkeyPatch())
                skpmg.save(grown, work)
            finally:
                os._exit(0)
        was_killed = os.WIFSIGNALED(os.waitpid(child, 0)[1])
        seen.append(answer(skpmg.load(work)) if (work / MANIFEST).exists() else None)
        skpmg.save(grown, work)
        listed = {file["name"] for file in read_manifest(work)["files"]}
        assert contents(work).keys() == {MANIFEST, *listed}
        if not was_killed:
            break
    switch = seen.index(new)
    assert switch > 10
    assert seen == [old] * switch + [new] * (len(seen) - switch)


def test_a_full_disk_leaves_the_folder_as_it_was(grown, folder):
    def fail():
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(folder)
    for step in range(1, 14):
        with pytest.MonkeyPatch.context() as patch:
            interrupt_at(step, fail, patch)
            with pytest.raises(OSError, match="No space"):
                skpmg.save(grown, folder)
        assert contents(folder) == before


def test_a_load_meets_a_whole_model_while_others_save(small, grown, folder):
    def keep_saving(model):
        for _ in range(10):
            skpmg.save(model, folder)

    savers = [threading.Thread(target=keep_saving, args=[model]) for model in (small, grown)]
    for saver in savers:
        saver.start()
    answers = {answer(skpmg.load(folder))}
    while any(saver.is_alive() for saver in savers):
        answers.add(answer(skpmg.load(folder)))
    assert answers <= {answer(small), answer(grown)}


def test_a_users_file_that_is_named_like_an_array_file_is_never_deleted(small, folder, tmp_path):
    name = f"labels-{'0' * 32}.npy"
    (tmp_path / "mine").mkdir()
    for place in (folder, tmp_path / "mine"):
        np.save(place / name, np.ones(3))
    skpmg.save(small, folder)
    with pytest.raises(FileExistsError):
        skpmg.save(small, tmp_path / "mine")
    assert (folder / name).exists() and (tmp_path / "mine" / name).exists()
