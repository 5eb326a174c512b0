"""A finished case of the service, as retraining and comparing take it.

Only a comparison takes cases without an outcome. Theirs is empty.
"""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field


class LiveCase(BaseModel):
    case_id: str
    reference: str | None
    model_version: int
    opened_at: datetime
    outcome: str
    answer: str = Field("", description="Its model's own first label; empty for a referral.")
    values: dict[str, float | str | None] = Field(
        description="null was ordered and could not be obtained. The rest was not ordered."
    )
    given: list[str] = Field(description="The attributes that were known at the start.")
    only_by_chance: list[str] = Field(description="Those that it has for being fully tested.")
    chance: float = Field(description="That it would get every test, whatever its values.")
    fully_tested: bool = Field(description="Whether that chance came true.")
    left_out: Literal["selective", "chosen", "units"] | None = Field(
        None,
        description="Why it would mislead: the outcomes of such cases depend on their labels, "
        "it was chosen for the test that defines the label, "
        "or its model has other units or kinds of attributes than the active one.",
    )
