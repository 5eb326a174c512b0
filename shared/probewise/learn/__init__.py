"""Train, run and evaluate policies that decide which test to order next and when to stop.

The public names are listed in `__init__.pyi`. They load on first use, so that the service and a
station do not pay for importing scikit-learn and pandas.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
