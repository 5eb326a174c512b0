"""Train, run and evaluate policies that decide which test to order next and when to stop.

The public names are listed in `__init__.pyi`. They load on first use, so that the service and a
station do not pay for importing scikit-learn and pandas.
"""

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    try:
        return _load(name)
    except ModuleNotFoundError as error:
        if not str(error.name).startswith(__name__):
            raise
        raise ImportError(f"{name} needs the whole of probewise, not probewise-station") from None
