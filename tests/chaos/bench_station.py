"""A station that tests units without end, and prints each one's reference once it is done."""

import json
import sys
import time
from itertools import count
from pathlib import Path
from uuid import uuid4

from probewise.station import Station

PROBLEM = "line"


def row_number(reference):
    return int(reference.partition("-")[2])


def main(spool, rows):
    with Station(PROBLEM, spool=spool, max_age_seconds=86_400) as station:
        start = uuid4().hex[:8]
        for number in count():
            station.run(f"{start}-{number}", rows[number % len(rows)].get)
            print(f"done {start}-{number}", flush=True)
            time.sleep(0.2)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(Path(sys.argv[2]).read_text()))
