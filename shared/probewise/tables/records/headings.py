"""The words with which testers head the rows, the columns and the preamble of a CSV log."""

import re
from itertools import pairwise
from typing import NamedTuple

_HEAD_LINES = 300


class Words:
    """Meanings, each with its spellings in small letters, without spaces or punctuation."""

    def __init__(self, **spellings: str) -> None:
        self._meanings = {word: key for key, words in spellings.items() for word in words.split()}

    def meaning(self, heading: str) -> str | None:
        return self._meanings.get(Heading.of(heading).word)


class Heading(NamedTuple):
    word: str
    unit: str  # as in "Time (ms)" or "time_ms"

    @staticmethod
    def of(text: str) -> "Heading":
        found = re.fullmatch(r"(.+?)(?:[(\[](.*)[)\]]|[_ /](s|sec|ms|us|µs))", text.strip().lower())
        word, unit = (found[1], found[2] or found[3] or "") if found else (text.lower(), "")
        return Heading(re.sub(r"[^a-z0-9]", "", word.replace("#", "no")), unit.strip())


ROWS = Words(
    low="limitl lowlimit lowerlimit lolimit lolim llimit limitlow minlimit low lower lo ll lsl ltl "
    "min minimum specmin lowspec lowlimits",
    high="limitu limith highlimit upperlimit hilimit hilim ulimit hlimit limithigh maxlimit high "
    "upper hi ul hl usl utl max maximum specmax highspec highlimits uplimit",
    unit="unit units uom",
    time="time times testtime testtimes ttime duration seconds",
    name="testname testnames parameter",
    number="testnumber testnum testno testsno testid",
    suite="suite testsuite",
)
COLUMNS = Words(
    verdict="passfg passflag passfail pass passed pf dutpass result testresult outcome status "
    "verdict judgement judgment",
    hard_bin="bin binno hbin hardbin hwbin",
    soft_bin="sbin softbin swbin",
    site="site siteno sitenum siteid",
    id="partid serial serialno serialnumber sn dutid deviceid unitid id",
    count="part partno dut dutno unit device no",  # the id, if the log has no other
    x="x xcoord diex xpos",
    y="y ycoord diey ypos",
    time="ttime testtime testt time totaltime duration",
    lot="lot lotid lotno",
    wafer="wafer waferid waferno",
    harmless="testnum datanum datacnt index indexno touchdown timestamp date datetime operator",
)
PREAMBLE = Words(
    lot="lot lotid lotno lotnumber lotname customerlotid",
    sublot="sublot sublotid sublotnumber",
    wafer="wafer waferid waferno",
    program="program programname testprogram job jobname jobnam testfilename",
    revision="revision rev programrevision programrev programversion jobrev",
    tester="tester testerid testername station",
    started="beginningtime starttime started datetime date",
    temperature="temperature temp testtemperature",
    product="product device devicename parttype productmodel",
)
VERDICTS = ("verdict", "hard_bin", "soft_bin")


def name_numbered_limits(rows: list[list[str]]) -> None:
    """Some testers write their limits as if they were the units -1 and 0. Give those rows names."""
    if any(ROWS.meaning(next(filter(None, cells), "")) == "low" for cells in rows):
        return
    for low, high in pairwise(rows):
        if (low[:2], high[:2]) == (["-1", "-1"], ["0", "0"]):
            low[:2], high[:2] = ["low", ""], ["high", ""]
            return


def is_csv_log(start: bytes) -> bool:
    """Tell by its first lines whether a file has rows of limits, and a column of verdicts or bins.

    The headings are ASCII, so the file's encoding does not matter here.
    """
    lines = start.replace(b"\0", b"").splitlines()[:_HEAD_LINES]
    rows = [re.split(r"[,;\t|]", line.decode("ascii", "ignore"), maxsplit=40) for line in lines]
    name_numbered_limits(rows)
    labels = {ROWS.meaning(next(filter(str.strip, cells), "")) for cells in rows if len(cells) > 2}
    headings = (COLUMNS.meaning(cell[:40]) for cells in rows for cell in cells)
    return {"low", "high"} <= labels and any(each in VERDICTS for each in headings)
