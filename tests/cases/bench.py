"""One case in the state machine, with a clock that the test moves."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from probewise.audit.verifying.conformance import ModelTerms, Prices, conforming_case
from probewise.cases import inputs, machine
from probewise.cases.history.chain import instant
from probewise.cases.history.journal import Journal
from probewise.cases.state import Case
from probewise.intake.messages import Opening, ResultMessage
from probewise.learn.estimator import model_of
from probewise.terms.amendment import amended

START = datetime(2030, 1, 1, tzinfo=UTC)


def at(minutes):
    return START + timedelta(minutes=minutes)


class Bench:
    def __init__(self, estimator, values=None, id="case", **terms):
        self.model, self.revision, self.now = model_of(estimator), 0, START
        self.prices = {}
        self.amend(**terms)
        self.case, self.events = Case(id, "clinic", "S-1", 1), []
        self.give(
            inputs.Open(
                results=Opening(problem="clinic", values=values or {}).results(self.model.problem)
            )
        )

    def amend(self, **terms):
        self.model, self.revision = (
            self.model.under(amended(self.model.problem, terms)),
            self.revision + 1,
        )
        self.prices[self.revision] = Prices.of(self.model.problem)

    def conforming(self, history=None):
        """Raises if an audit would refuse the history."""
        terms = ModelTerms(self.model.problem, self.prices)
        return conforming_case(history or self.events, {("clinic", 1): terms})

    def give(self, *given, actor="key:lab"):
        """The events that the inputs add, starting from the stored case as a worker does."""
        now = instant(self.now)
        case, terms = Case.from_json(self.case.to_json()), self.model.problem
        zone = ZoneInfo(terms.time_zone) if terms.time_zone else None
        journal = Journal(case, terms, self.revision, now, zone=zone)
        work = machine.Work(
            journal, [machine.Received(each, actor, now) for each in given], self.model.decide
        )
        machine.run([work])
        self.case = journal.case
        self.events += journal.events
        return journal.events

    def message(self, attribute=None, value=None, **more):
        return inputs.Results(
            results=ResultMessage(attribute=attribute, value=value, **more).results(
                self.model.problem
            )
        )

    def send(self, attribute=None, value=None, **more):
        return self.give(self.message(attribute, value, **more))

    def wait(self, minutes):
        self.now += timedelta(minutes=minutes)
        return self.give(inputs.Check())

    def finish(self, row):
        while self.case.status == "waiting":
            self.send(values={name: row[name] for name in self.case.open_orders[0].attributes})
        return self

    @property
    def open_tests(self):
        return [order.test for order in self.case.open_orders]

    @property
    def charges(self):
        return [
            (e.data.kind, e.data.name, e.document()["data"]["amount"])
            for e in self.events
            if e.type == "charge"
        ]


def types(events):
    return [event.type for event in events]
