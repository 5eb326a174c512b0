"""A test station that decides in its own process, and reports afterwards.

See docs/reference/stations.md.
"""

from probewise.station._station import Station
from probewise.station._touchdown import Touchdown
from probewise.station._unit import Unit

__all__ = ["Station", "Touchdown", "Unit"]
