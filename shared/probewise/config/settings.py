"""The service's settings. docs/reference/settings.md describes each."""

import codecs
import math
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, SecretStr

from probewise.config.caps import Environment
from probewise.config.zones import ZoneName
from probewise.errors import InputError
from probewise.wording import quoted


def _known_encoding(name: str) -> str:
    try:
        "MSH".encode(name)
    except LookupError:
        raise ValueError(f"{quoted(name)} is not an encoding such as cp1252") from None
    return codecs.lookup(name).name


def _folder_or_url(place: SecretStr) -> SecretStr:
    text = place.get_secret_value()
    if not ("://" in text or Path(text).is_absolute()):
        raise ValueError("must be a folder's absolute path, or a URL such as s3://BUCKET/FOLDER")
    if "memory://" in text:
        raise ValueError("must outlast the process that writes to it")
    return place


class Settings(Environment):
    url: str = "http://127.0.0.1:8000"
    api_key: SecretStr | None = None
    database_url: SecretStr | None = None
    redis_url: SecretStr | None = None
    archive_url: Annotated[SecretStr, AfterValidator(_folder_or_url)] | None = None
    service_role: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,63}$")] | None = None
    service_password: SecretStr | None = None
    signing_key_file: Path | None = None
    last_checkpoint_file: Path | None = None
    cache_dir: Path | None = None
    webhook_allow: str = ""
    delivery_seconds: PositiveFloat = 10
    mllp_port: Annotated[int, Field(ge=1, le=65535)] | None = None
    mllp_host: str = "127.0.0.1"
    mllp_problem: str | None = None
    hl7_processing_id: Literal["P", "T", "D"] = "P"
    hl7_unfiltered: bool = False
    hl7_encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    harmless_parts: str = ""
    time_zone: ZoneName | None = None
    log_level: str = "INFO"
    batch_cases: PositiveInt = 250
    batch_seconds: PositiveFloat = 0.2
    decision_seconds: PositiveFloat = 15
    max_backlog: PositiveInt = 100_000
    max_held: PositiveInt = 100_000
    model_cache_bytes: PositiveInt = 500_000_000
    hold_seconds: NonNegativeFloat = 7 * 86_400
    stream_length: PositiveInt = 200_000
    republish_seconds: NonNegativeFloat = 86_400
    seal_seconds: PositiveFloat = 10
    stall_seconds: PositiveFloat = 15
    keep_feed_days: PositiveFloat = 90
    keep_repeats_days: PositiveFloat = 365
    keep_deliveries_days: PositiveFloat = 30
    keep_resolved_days: PositiveFloat = 90
    keep_jobs_days: PositiveFloat = 7
    keep_held_days: PositiveFloat = math.inf

    def zone_of(self, stated: str | None) -> ZoneInfo | None:
        """Return the zone that a problem has `stated`, or else the default, or else None."""
        name = stated or self.time_zone
        return ZoneInfo(name) if name else None

    def required(self, name: str) -> str:
        secret: SecretStr | None = getattr(self, name)
        if secret is None:
            raise InputError(
                f"set PROBEWISE_{name.upper()}; `probewise up` writes it to connection.json"
            )
        return secret.get_secret_value()
