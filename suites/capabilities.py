"""What a test may ask of a model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from .errors import CapabilityError

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_MARKS_OF_A_STUB = {"unimplemented", "NotImplementedError", "NotImplemented"}


def _is_stub(method: object) -> bool:
    code = getattr(method, "__code__", None)
    return code is not None and not _MARKS_OF_A_STUB.isdisjoint(code.co_names)


class Capability:
    """A class of unimplemented methods. A model has it by inheriting and overriding them all."""

    @classmethod
    def check(cls, model: Any, require_extra: bool = False) -> bool:
        """Say whether `model` has this capability, by its class and its own extra check."""
        if not isinstance(model, cls):
            return False
        for name, method in vars(cls).items():
            if _is_stub(method) and getattr(type(model), name) is method:
                return False
        extra = (getattr(model, "extra_capability_checks", None) or {}).get(cls)
        return bool(getattr(model, extra)()) if extra else not require_extra

    def unimplemented(self, message: str = "") -> NoReturn:
        """The body of a method that a model must override."""
        raise CapabilityError(message or f"{self} leaves a method of a capability unimplemented")


class ProducesNumber(Capability):
    """The model gives one number."""

    def produce_number(self) -> Any:
        self.unimplemented()


class ProducesFields(Capability):
    """The model gives the fields that it wrote."""

    def fields(self, pattern: str | None = None) -> "xr.Dataset":
        self.unimplemented()


class ProducesStats(Capability):
    """The model gives the mean, max and min of each variable, level and time step."""

    def stats(self) -> "pd.DataFrame":
        self.unimplemented()


class ProducesTimers(Capability):
    """The model gives the seconds it spent, by timer."""

    def timers(self) -> Mapping[str, float]:
        self.unimplemented()
