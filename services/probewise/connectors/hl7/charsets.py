"""The character sets of HL7's table 0211, and the names that senders use in their place."""

import re
from functools import cache

from probewise.config.settings import Settings

PLAIN = ("", "ASCII", "US-ASCII", "ISO IR6")
"""Senders that state one of these often send other letters all the same."""

_CODECS = {  # by the name in capitals and digits alone
    r"(UNICODE)?(UTF(8|16|32))?": "utf-8",  # a body in a wider form has been turned into this one
    r"(?:ISO)?8859([1-9]|1[013-6])": r"iso8859-\1",
    r"(?:WINDOWS|CP)(125[0-8])": r"cp\1",
    r"LATIN1|ISOIR100": "iso8859-1",
    r"GB(18030(2000)?|K|2312)": "gb18030",
    r"BIG5": "big5",
    r"KSX1001|EUCKR": "euc-kr",
    r"ISOIR(14|87|159)": "iso2022_jp_ext",
    r"SHIFTJIS|SJIS": "cp932",
}


@cache
def default_codec() -> str | None:
    """Return the codec that the site has set for messages that declare none."""
    return Settings().hl7_encoding


def codec_named(name: str) -> str | None:
    bare = re.sub("[^A-Z0-9]", "", name.upper())
    matches = ((re.fullmatch(pattern, bare), codec) for pattern, codec in _CODECS.items())
    return next((match.expand(codec) for match, codec in matches if match and bare), None)
