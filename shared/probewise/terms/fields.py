"""The kinds of field that a problem file has: names, durations, shares and error costs."""

import re
from decimal import Decimal, InvalidOperation
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
)

from probewise.terms.money import Money, money_text, to_money
from probewise.terms.values import category_text
from probewise.wording import quoted

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def _printable(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", text):
        raise ValueError("must not contain control characters")
    return text


def _seconds(raw: object) -> object:
    return seconds_in(raw) if isinstance(raw, str) else raw


def seconds_in(raw: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", raw.strip())
    if not match:
        raise ValueError(f'{quoted(raw)} is not a duration such as "90s", "30m", "4h" or "2d"')
    return float(match[1]) * _SECONDS[match[2]]


def _fraction(raw: object) -> object:
    """Reads "2%" as 0.02. A bare 2 could be either, and is refused."""
    if not isinstance(raw, str | int | float):
        return raw
    text = str(raw).strip().replace(",", ".")  # no share has thousands
    try:
        share = float(Decimal(text.removesuffix("%")) / (100 if text.endswith("%") else 1))
    except (InvalidOperation, ValueError):
        share = -1
    if not 0 <= share <= 1:
        raise ValueError(f"{quoted(raw)} is not a share such as 2% or 0.02")
    return share


def _error_cost(raw: object) -> Decimal | dict[str, Decimal]:
    if isinstance(raw, dict):
        return {category_text(given): to_money(cost) for given, cost in raw.items()}
    return to_money(raw)


def _error_cost_text(cost: Decimal | dict[str, Decimal]) -> str | dict[str, str]:
    if isinstance(cost, dict):
        return {given: money_text(amount) for given, amount in cost.items()}
    return money_text(cost)


Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_printable)]
Category = Annotated[Name, BeforeValidator(category_text)]
Duration = Annotated[float, BeforeValidator(_seconds), Field(gt=0, le=520 * _SECONDS["w"])]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_fraction)]
ErrorCost = Annotated[
    Decimal | dict[str, Decimal],
    PlainValidator(_error_cost, json_schema_input_type=Money | dict[str, Money]),
    PlainSerializer(_error_cost_text, when_used="json"),
]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
