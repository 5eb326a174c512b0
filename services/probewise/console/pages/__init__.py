"""The pages, and the forms on them."""

from probewise.console.pages import (
    case,
    going_live,
    held,
    jobs,
    models,
    overview,
    scan,
    search,
    session,
    terms,
    what_if,
    worklist,
)

_PAGES = (
    session,
    overview,
    search,
    scan,
    case,
    worklist,
    held,
    terms,
    models,
    going_live,
    what_if,
    jobs,
)
ROUTERS = [page.router for page in _PAGES]
