"""The pages, and the forms on them."""

from probewise.console.pages import cases, held, models, overview, session, worklist

ROUTERS = [page.router for page in (session, overview, cases, worklist, held, models)]
