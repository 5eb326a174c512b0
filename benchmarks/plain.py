"""What a team would write first: one Celery task and one ORM transaction per result.

It has no hash chain, no receipts, no check for repeats and no metrics, all of which favours it.
"""

import json
import os
from collections.abc import Sequence
from decimal import Decimal
from functools import cache

from celery import Celery
from redis import Redis
from sqlalchemy import JSON, ForeignKey, create_engine, select
from sqlalchemy.exc import NoResultFound
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from probewise.learn import AcquisitionClassifier, Decision
from probewise.learn.estimator import model_of

STREAM = "plain:events"
app = Celery("plain", broker=os.environ["PLAIN_REDIS_URL"])
app.conf.update(task_acks_late=True, task_ignore_result=True)


class Base(DeclarativeBase):
    pass


class Case(Base):
    __tablename__ = "plain_cases"
    id: Mapped[str] = mapped_column(primary_key=True)
    values: Mapped[dict] = mapped_column(JSON, default=dict)
    spent: Mapped[Decimal] = mapped_column(default=0)
    label: Mapped[str | None]


class Order(Base):
    __tablename__ = "plain_orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    case_id: Mapped[str] = mapped_column(ForeignKey(Case.id), index=True)
    test: Mapped[str]
    price: Mapped[Decimal]
    status: Mapped[str] = mapped_column(default="open")


class Event(Base):
    __tablename__ = "plain_events"
    id: Mapped[int] = mapped_column(primary_key=True)
    case_id: Mapped[str] = mapped_column(ForeignKey(Case.id), index=True)
    type: Mapped[str]
    data: Mapped[dict] = mapped_column(JSON)


@cache
def parts():
    url = os.environ["PLAIN_DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:")
    model = AcquisitionClassifier.load(os.environ["PLAIN_MODEL"])
    return create_engine(url), Redis.from_url(os.environ["PLAIN_REDIS_URL"]), model


def open_cases(prefix: str, count: int) -> list[str]:
    engine, _, model = parts()
    Base.metadata.create_all(engine)
    ids, (test,) = [f"{prefix}-{n}" for n in range(count)], model.decide({}).order
    with Session(engine) as session, session.begin():
        session.add_all(Case(id=id) for id in ids)
        session.flush()
        session.add_all(Order(case_id=id, test=test, price=price(test)) for id in ids)
    return ids


def price(test: str) -> Decimal:
    return model_of(parts()[2]).problem.tests[test].price


def events_of(step: Decision, values: dict, measured: str | None) -> list[tuple[str, dict]]:
    events = [("opened", {})]
    if measured:
        events = [
            ("result", {"attribute": measured, "value": values[measured]}),
            ("charge", {"test": measured, "amount": str(price(measured))}),
        ]
    events.append(("decision", {"probabilities": step.probabilities, "reasons": step.reasons}))
    events += [("order", {"test": test}) for test in step.order]
    return [*events, ("label", {"label": str(step.label)})] if step.finished else events


def open_case(case_id: str) -> None:
    with Session(parts()[0]) as session, session.begin():
        case = Case(id=case_id, values={})
        session.add(case)
        session.flush()
        _, last = _decide(session, case, None)
    _announce(case_id, last)


def apply_result(case_id: str, attribute: str, value: float) -> bool:
    """True once the case is labelled."""
    with Session(parts()[0]) as session, session.begin():
        case = session.get_one(Case, case_id, with_for_update=True)
        order = session.scalars(select(Order).filter_by(case_id=case_id, test=attribute)).one()
        order.status, case.spent = "fulfilled", case.spent + order.price
        case.values = {**case.values, attribute: value}
        is_finished, last = _decide(session, case, attribute)
    _announce(case_id, last)
    return is_finished


def _decide(session: Session, case: Case, measured: str | None) -> tuple[bool, dict]:
    step = parts()[2].decide(case.values)
    session.add_all(Order(case_id=case.id, test=test, price=price(test)) for test in step.order)
    if step.finished:
        case.label = str(step.label)
    events = events_of(step, case.values, measured)
    session.add_all(Event(case_id=case.id, type=kind, data=data) for kind, data in events)
    return step.finished, events[-1][1]


def _announce(case_id: str, data: dict) -> None:
    event = {"data": {"case_id": case_id, "reference": case_id, **data}}
    parts()[1].xadd(STREAM, {"event": json.dumps(event)})


_opening = app.task(name="open_case")(open_case)
# Two processes can take one case's results out of turn; the later one then tries again.
_result = app.task(
    name="apply_result", autoretry_for=(NoResultFound,), default_retry_delay=0.01, max_retries=100
)(apply_result)


def send(messages: Sequence[tuple[str, dict]]) -> None:
    for kind, data in messages:
        if kind == "probewise.open":
            _opening.delay(data["reference"])
        else:
            _result.delay(**data)
