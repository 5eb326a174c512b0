"""A job as the API shows it."""

import json
from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, Field

from probewise.api.failures import Failure, explained
from probewise.store.rows import JobRow, JobStatus
from probewise.usecases import jobs


class Job(BaseModel):
    id: str
    kind: str
    problem: str | None
    request: dict[str, Any]
    actor: str
    status: JobStatus = Field(description="waiting: for its history, or for its steps.")
    progress: float = Field(description="From 0 to 1.")
    result: Any = Field(description="Once it is done. An archiving has its figures so far.")
    error: Failure | None
    file: str | None = Field(description="The name of the file that it has made.")
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None

    @classmethod
    def of(cls, row: JobRow) -> Self:
        error = jobs.error_of(row)
        shown = {
            "request": json.loads(row.request),
            "result": json.loads(row.result or "null"),
            "error": error and explained(error)[0],
            "file": jobs.file_name(row),
        }
        return cls(**row._asdict() | shown)
