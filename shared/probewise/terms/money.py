"""Amounts of money: decimal, never negative, up to six places, a string in JSON."""

import re
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from numbers import Real
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from probewise.errors import InputError
from probewise.wording import quoted

PLACES = 6
_SMALLEST = Decimal(1).scaleb(-PLACES)
_SMALL = 0.1
_LARGEST = Decimal(10) ** 9  # floats still tell millionths apart here, so budgets are exact


def to_money(raw: object) -> Decimal:
    """Read an amount. A float is rounded to six places; text with more places is refused."""
    try:
        if isinstance(raw, bool) or not isinstance(raw, str | Decimal | Real):
            raise InvalidOperation
        amount = Decimal(_with_decimal_point(str(raw).strip()))
        if not amount.is_finite():
            raise InvalidOperation
    except InvalidOperation:
        raise InputError(f"{quoted(raw)} is not an amount of money") from None
    if amount < 0:
        raise InputError(f"{quoted(raw)} is negative; an amount must be zero or more")
    if amount > _LARGEST:
        raise InputError(f"{quoted(raw)} is more than the largest amount, {_LARGEST:,}")
    rounded = abs(amount.quantize(_SMALLEST))
    if rounded != amount and isinstance(raw, str):
        raise InputError(f"{quoted(raw)} has more than {PLACES} decimal places")
    return rounded


def _with_decimal_point(text: str) -> str:
    """Rewrite "45,50" and "1,234.50". A lone comma before three digits could be either."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        either = f"{text.replace(',', '')} or {text.replace(',', '.')}"
        raise InputError(f"{quoted(text)} is ambiguous: write {either}")
    is_grouped = re.fullmatch(r"\d{1,3}(,\d{3})+\.\d+", text)
    return text.replace(",", "" if is_grouped else ".")


@lru_cache(maxsize=4096)  # a few prices are written very often
def money_text(amount: Decimal | float) -> str:
    """Write an amount in its one spelling: two places, and up to six where they are needed."""
    whole, _, fraction = f"{amount:.{PLACES}f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


Money = Annotated[
    Decimal,
    PlainValidator(to_money),
    PlainSerializer(money_text, return_type=str, when_used="json"),
    WithJsonSchema({"type": "string", "examples": ["7.27"]}, mode="serialization"),
    WithJsonSchema({"type": ["string", "number"], "examples": ["7.27"]}, mode="validation"),
]


def amount_text(amount: Decimal | float | str) -> str:
    """Write a price or a total, for people: exact, with its thousands marked."""
    whole, _, fraction = money_text(abs(Decimal(amount))).partition(".")
    sign = "-" if Decimal(amount) < 0 else ""
    return f"{sign}{int(whole):,}.{fraction}"


def mean_text(amount: Decimal | float, *, signed: bool = False) -> str:
    """Write a mean or an estimate, for people: two places, or two digits of a small amount."""
    rounded = round(float(amount), 2 if abs(float(amount)) >= _SMALL else PLACES)
    text = amount_text(rounded if abs(rounded) >= _SMALL else f"{rounded:.2g}")
    return f"+{text}" if signed and rounded >= 0 else text


def share_of(amount: Decimal, parts: int) -> Decimal:
    """Divide an amount into equal parts, and return one."""
    return amount if parts == 1 else round(amount / parts, PLACES)
