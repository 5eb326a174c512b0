"""Paths of the API, in which a user's text stays one segment."""

from urllib.parse import quote


def problem_path(problem: str, *parts: object) -> str:
    return "/".join(["/v1/problems", _segment(problem), *map(str, parts)])


def case_path(case_id: str) -> str:
    return f"/v1/cases/{_segment(case_id)}"


def _segment(text: str) -> str:
    return quote(text, safe="").replace(".", "%2E") or "-"
