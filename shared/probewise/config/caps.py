"""How large an input may be. Each cap is a setting, and a refusal names it."""

from functools import cache

from pydantic import PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from probewise.errors import InputError, LimitError
from probewise.wording import invalid


class Environment(BaseSettings):
    """Fields that are read from `PROBEWISE_*` variables."""

    model_config = SettingsConfigDict(env_prefix="PROBEWISE_", env_ignore_empty=True, frozen=True)

    def __init__(self, **given: object) -> None:
        try:
            super().__init__(**given)  # type: ignore[arg-type]
        except ValidationError as error:
            cause = invalid(error.errors())
            raise InputError(cause.message, field=f"PROBEWISE_{cause.field}".upper()) from None


class Caps(Environment):
    max_request_bytes: PositiveInt = 1_000_000
    max_batch_results: PositiveInt = 1_000
    max_attributes: PositiveInt = 10_000
    max_joint_attributes: PositiveInt = 1_000  # under a policy that weighs them all together
    max_labels: PositiveInt = 100
    max_categories: PositiveInt = 100
    max_table_bytes: PositiveInt = 500_000_000
    max_table_cells: PositiveInt = 100_000_000
    max_model_bytes: PositiveInt = 200_000_000
    max_job_file_bytes: PositiveInt = 2_000_000_000  # of all jobs together
    max_case_events: PositiveInt = 100_000
    max_json_depth: PositiveInt = 32


@cache
def caps() -> Caps:
    return Caps()


def enforce(cap: str, amount: int, what: str, field: str | None = None) -> None:
    """Refuse an `amount` of `what` (such as "bytes in the table") that is over the named cap."""
    if amount > getattr(caps(), cap):
        raise over_cap(cap, what, field)


def over_cap(cap: str, what: str, field: str | None = None) -> LimitError:
    most = getattr(caps(), cap)
    message = f"too many {what}: the limit is {most:,} (PROBEWISE_{cap.upper()})"
    return LimitError(message, field=field)
