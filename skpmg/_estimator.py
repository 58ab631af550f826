"""What all three estimators share: tags, metadata requests, callbacks and common parameters."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, ClassVar

from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin, ProgressBar
from sklearn.utils import Tags, check_random_state

from skpmg._cache import open_memory
from skpmg._parallel import single_threaded
from skpmg._parameters import RUNNING_PARAMETERS, check_integer, refuse, spell


class FitProgress:
    """Reports the steps of one `fit` to the callbacks of `sklearn.callback`."""

    def __init__(self, estimator: Any, context: Any, data: dict[str, Any]) -> None:
        self.estimator, self.context, self.data = estimator, context, data
        self.should_stop = False

    @property
    def may_stop(self) -> bool:
        """Whether there is a callback that could ask for an end."""
        callbacks = getattr(self.estimator, "_skl_callbacks", ())
        return not all(isinstance(callback, ProgressBar) for callback in callbacks)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Wrap one step. Afterwards `should_stop` says whether a callback asked for an end."""
        context = self.context.subcontext(task_name=name)
        context.call_on_fit_task_begin(estimator=self.estimator, **self.data)
        yield
        self.should_stop = context.call_on_fit_task_end(estimator=self.estimator, **self.data)


class ImageEstimator(CallbackSupportMixin, BaseEstimator):
    """An estimator on sequences of images, with `memory`, `n_jobs`, `random_state`, `verbose`."""

    memory: Any
    n_jobs: int | None
    random_state: Any
    verbose: int
    fitted_params_: dict[str, str]

    # Dropping groups silently would leak labels, so they are requested unless the user says no.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    @contextmanager
    def _fitting(self, X: Any, y: Any, n_steps: int | None) -> Iterator[FitProgress]:
        """Wrap the body of a `fit` that is decorated with `sklearn.callback.with_callbacks`."""
        self._check_common_parameters()
        context = self._init_callback_context(max_subtasks=n_steps)
        data = {"X": X, "y": y}
        context.call_on_fit_task_begin(estimator=self, **data)
        with single_threaded():
            yield FitProgress(self, context, data)
        context.call_on_fit_task_end(estimator=self, reconstruction_attributes={}, **data)

    def _check_common_parameters(self) -> None:
        open_memory(self.memory)
        if not (self.n_jobs is None or (isinstance(self.n_jobs, Integral) and self.n_jobs)):
            raise refuse("n_jobs", self.n_jobs, "None", "an integer other than 0")
        if not isinstance(self.verbose, bool):
            check_integer("verbose", self.verbose, 0)

    def _spell_parameters(self) -> dict[str, str]:
        """Return the parameters that shape the model, for `fitted_params_`."""
        return {
            name: spell(value)
            for name, value in self.get_params().items()
            if name.rpartition("__")[2] not in (*RUNNING_PARAMETERS, "storage")
        }

    def _comparable(self, spelled: dict[str, str]) -> dict[str, str]:
        """Bring spelled parameters that mean the same to one form."""
        return spelled

    def _check_parameters_unchanged(self) -> None:
        """Refuse to grow a model under parameters that only `fit` could honour."""
        self._check_common_parameters()
        fitted = self._comparable(self.fitted_params_)
        for name, value in self._comparable(self._spell_parameters()).items():
            if value != fitted.get(name, value):
                raise ValueError(
                    f"{name} has changed from {fitted[name]} to {value} since fit, "
                    "and cannot apply to a fitted model. Set it back, or call fit."
                )

    def _draw_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            check_integer("random_state", self.random_state, 0, 2**32 - 1)
            return int(self.random_state)
        try:
            return int(check_random_state(self.random_state).randint(2**31))
        except ValueError:
            raise refuse(
                "random_state", self.random_state, "None", "an integer", "a RandomState"
            ) from None

    def _title(self, text: str) -> str:
        """The title of a progress bar, which is empty unless the user wants one."""
        return text if self.verbose else ""
