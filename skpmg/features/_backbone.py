"""The only module that imports torch: a network, loaded once for each process."""

import functools
import inspect
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, ImageProcessingMixin

from skpmg._cache import fingerprint

_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_PROBE_SIDE = 224  # a multiple of every usual cell size
_loading = threading.Lock()


class _OneThread:
    """Holds torch to one thread, so that its sums do not depend on the number of cores."""

    def __init__(self) -> None:
        self.lock, self.users, self.usual = threading.Lock(), 0, 1

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            # Asking also sets a new thread up, which would otherwise undo the limit.
            current = torch.get_num_threads()
            self.usual = self.usual if self.users else current
            self.users += 1
            torch.set_num_threads(1)  # for the calling thread, and for threads yet to start
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                torch.set_num_threads(self.usual)


_one_thread = _OneThread()


class Backbone:
    """A network as a function from uint8 pixels to a float32 ``(h, w, n_channels)`` map."""

    def __init__(self, name: str, device: str, dtype: str) -> None:
        try:
            model = AutoModel.from_pretrained(name, trust_remote_code=False, dtype=torch.float32)
        except (OSError, ValueError) as error:
            raise ValueError(
                f"{name!r} could not be loaded. Pass the name of a model on the Hugging Face hub, "
                f"or a folder written by save_pretrained. The cause: {error}"
            ) from error
        arguments = inspect.signature(model.forward).parameters
        if model.main_input_name != "pixel_values" or "decoder_inputs_embeds" in arguments:
            raise ValueError(
                f"{name!r} is a {type(model).__name__}, which is not an image encoder. Pass a "
                'vision transformer or a convolutional network, such as "facebook/dinov2-small".'
            )
        self.mean, self.spread = _normalization(name)
        # A pooling head is not used, and is random where the checkpoint lacks one.
        weights = [w.numpy() for key, w in model.state_dict().items() if "pooler" not in key]
        self.fingerprint = fingerprint(self.mean, self.spread, *weights)
        try:
            self.model = model.eval().to(torch.device(device), getattr(torch, dtype))
        except (RuntimeError, AssertionError) as error:
            raise ValueError(f'device={device!r} cannot be used ({error}). Pass "cpu".') from error
        self.options = {"interpolate_pos_encoding": True}
        if "interpolate_pos_encoding" not in arguments:
            self.options = {}
        probe = self._run(np.zeros((_PROBE_SIDE, _PROBE_SIDE, 3), np.uint8))
        # A few tokens may stand for the whole image; they are too few to change the root.
        side = probe.shape[0] if probe.ndim == 3 else int(np.sqrt(len(probe)))
        self.cell_size, self.n_channels = _PROBE_SIDE // side, probe.shape[-1]

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Both sides of the image are multiples of `cell_size`."""
        rows, cols = (side // self.cell_size for side in pixels.shape[:2])
        cells = self._run(pixels).reshape(-1, self.n_channels)
        return np.ascontiguousarray(cells[-rows * cols :]).reshape(rows, cols, -1)

    def _run(self, pixels: np.ndarray) -> np.ndarray:
        """Return a convolutional map ``(h, w, c)``, or tokens ``(n, c)`` that end in the cells."""
        normalized = (pixels.astype(np.float32) - self.mean) / self.spread  # grey is broadcast
        with _one_thread(), torch.inference_mode():
            batch = torch.from_numpy(normalized).permute(2, 0, 1)[None].contiguous()
            batch = batch.to(self.model.device, self.model.dtype)
            state = self.model(pixel_values=batch, **self.options).last_hidden_state[0]
            values = state.float().cpu().numpy()
        return values.transpose(1, 2, 0) if values.ndim == 3 else values


def _normalization(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and spread of each band, in grey levels, that the network was trained on."""
    settings = dict(_IMAGENET)
    if not os.path.isdir(name) or any(Path(name).glob("*processor_config.json")):
        settings |= ImageProcessingMixin.get_image_processor_dict(name)[0]
    mean, spread = (np.broadcast_to(settings[key], 3).astype(np.float32) * 255 for key in _IMAGENET)
    return mean, spread


def load_backbone(name: str, device: str, dtype: str) -> Backbone:
    """Return the process's one copy of a network. A folder that has changed is read again."""
    files = sorted(Path(name).absolute().iterdir()) if os.path.isdir(name) else []
    stamp = tuple((file, file.stat().st_mtime_ns) for file in files if file.is_file())
    with _loading:
        return _load(name, device, dtype, stamp)


@functools.lru_cache(maxsize=4)
def _load(name: str, device: str, dtype: str, stamp: tuple) -> Backbone:
    return Backbone(name, device, dtype)
