"""Compares a message's patient with its case's, since a difference shows a mix-up of samples."""

from collections.abc import Callable, Iterable

from probewise.cases.results.attempts import AnyResult
from probewise.errors import InputError
from probewise.intake.coded import CodedResults, Observation
from probewise.intake.messages import Address
from probewise.terms.problem import PATIENT_AGE, PATIENT_SEX, Problem
from probewise.terms.values import Value, number_and_side

_BIRTHDAY = 1  # years by which two messages about one sample may differ
_USUAL_SEXES = [
    Observation(codes=[PATIENT_SEX], value=letter, synonyms=[word])
    for letter, word in (("F", "female"), ("M", "male"))
]


def without_known_patient(
    message: Address, problem: Problem, sent_before: Callable[[str], AnyResult | None]
) -> Address:
    """Leave out an age and a sex that the case has already. Raise if they are another person's."""
    if not isinstance(message, CodedResults):
        return message

    def known(name: str | None) -> Value:
        earlier = sent_before(name) if name else None
        return earlier.value if earlier else None

    patient = [o for o in message.observations if o.first_code in (PATIENT_AGE, PATIENT_SEX)]
    refuse_another_patient(patient, problem, known)
    repeated = [each for each in patient if known(each.attribute(problem)) is not None]
    if not repeated:
        return message
    news = [each for each in message.observations if each not in repeated]
    return message.model_copy(update={"observations": news})


def refuse_another_patient(
    patient: Iterable[Observation], problem: Problem, known: Callable[[str], Value]
) -> None:
    """Raise if an age or a sex contradicts the one that is `known` of a case."""
    for each in patient:
        name = each.attribute(problem)
        if name and known(name) is not None and _contradicts(each, known(name), problem, name):
            raise InputError(
                f"is {each.value}, but the case has another, so samples may have been mixed up; "
                "send the right one as a correction, and resubmit this if it belongs to the case",
                field=name,
            )


def is_excluded(observation: Observation, problem: Problem) -> bool:
    """Tell whether an age or a sex is one that the problem does not allow.

    A problem that can read no sex, or no age, lacks a mapping. That must show, and excludes nobody.
    """
    name = observation.attribute(problem)
    if not name or observation.value is None or _read(observation, problem, name) is not None:
        return False
    if observation.first_code == PATIENT_AGE:
        return problem.attributes[name].range is not None
    return any(_read(each, problem, name) is not None for each in _USUAL_SEXES)


def _contradicts(observation: Observation, known: Value, problem: Problem, name: str) -> bool:
    if observation.value is None:
        return False
    value = _read(observation, problem, name)
    if value is None or problem.attributes[name].categories:
        return value != known
    return abs(number_and_side(value)[0] - number_and_side(known)[0]) > _BIRTHDAY


def _read(observation: Observation, problem: Problem, name: str) -> Value:
    try:
        return observation.result(problem, name).value
    except InputError:
        return None
