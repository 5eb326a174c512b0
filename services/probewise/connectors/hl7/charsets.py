"""The character sets of HL7's table 0211, and the names that senders use in their place."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, BOM_UTF32_BE, BOM_UTF32_LE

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
_WIDE = {
    "utf-32-le": (BOM_UTF32_LE, b"M\0\0\0"),
    "utf-32-be": (BOM_UTF32_BE, b"\0\0\0M"),
    "utf-16-le": (BOM_UTF16_LE, b"M\0S\0"),
    "utf-16-be": (BOM_UTF16_BE, b"\0M\0S"),
}


def codec_named(name: str) -> str | None:
    bare = re.sub("[^A-Z0-9]", "", name.upper())
    matches = ((re.fullmatch(pattern, bare), codec) for pattern, codec in _CODECS.items())
    return next((match.expand(codec) for match, codec in matches if match and bare), None)


def narrowed(content: bytes) -> bytes:
    """Recode a body in UTF-16 or UTF-32 as UTF-8 with a byte-order mark, and keep any other."""
    codec = next((codec for codec, starts in _WIDE.items() if content.startswith(starts)), None)
    if codec is None:
        return content
    return BOM_UTF8 + content.decode(codec, "replace").removeprefix("\ufeff").encode()


def decoded(content: bytes, codec: str | None) -> str:
    """Decode bytes with `codec`. Without one, they are UTF-8 if they can be, or else Latin-1."""
    try:
        return content.decode(codec or "utf-8", "replace" if codec else "strict")
    except UnicodeDecodeError:
        return content.decode("latin-1")
