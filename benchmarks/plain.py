"""What a team would write first: one Celery task and one ORM transaction per result.

It has no hash chain, no receipts, no check for repeats and no metrics, all of which favours it.
"""

import json
import os
from decimal import Decimal
from functools import cache

from celery import Celery
from redis import Redis
from sqlalchemy import JSON, ForeignKey, create_engine, select
from sqlalchemy.exc import NoResultFound
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from probewise.learn import AcquisitionClassifier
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


def apply_result(case_id: str, attribute: str, value: float) -> bool:
    """True once the case is labelled."""
    engine, redis, model = parts()
    with Session(engine) as session, session.begin():
        case = session.get_one(Case, case_id, with_for_update=True)
        order = session.scalars(select(Order).filter_by(case_id=case_id, test=attribute)).one()
        order.status, case.spent = "fulfilled", case.spent + order.price
        case.values = {**case.values, attribute: value}
        step = model.decide(case.values)
        events = [
            ("result", {"attribute": attribute, "value": value}),
            ("charge", {"test": attribute, "amount": str(order.price)}),
            ("decision", {"probabilities": step.probabilities, "reasons": step.reasons}),
        ]
        for test in step.order:
            session.add(Order(case_id=case_id, test=test, price=price(test)))
            events.append(("order", {"test": test}))
        if step.finished:
            case.label = str(step.label)
            events.append(("label", {"label": case.label}))
        session.add_all(Event(case_id=case_id, type=kind, data=data) for kind, data in events)
    redis.xadd(STREAM, {"event": json.dumps({"subject": case_id, "data": events[-1][1]})})
    return step.finished


# Two processes can take one case's results out of turn; the later one then tries again.
task = app.task(
    name="apply_result", autoretry_for=(NoResultFound,), default_retry_delay=0.01, max_retries=100
)(apply_result)
