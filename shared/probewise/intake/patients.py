"""Compares a message's patient with its case's, since a difference shows a mix-up of samples."""

from collections.abc import Callable

from probewise.cases.results.attempts import AnyResult
from probewise.errors import InputError
from probewise.intake.coded import CodedResults, Observation
from probewise.intake.messages import Address
from probewise.terms.problem import PATIENT_AGE, PATIENT_SEX, Problem
from probewise.terms.values import Value, number_and_side

_BIRTHDAY = 1  # years by which two messages about one sample may differ


def without_known_patient(
    message: Address, problem: Problem, sent_before: Callable[[str], AnyResult | None]
) -> Address:
    """Leave out an age and a sex that the case has already. Raise if they are another person's."""
    if not isinstance(message, CodedResults):
        return message
    kept = []
    for each in message.observations:
        name = each.attribute(problem) if each.first_code in (PATIENT_AGE, PATIENT_SEX) else None
        earlier = sent_before(name) if name else None
        if not (name and earlier):
            kept.append(each)
        elif _contradicts(each, earlier.value, problem, name):
            raise InputError(
                f"the patient's {name} is {each.value}, but the case has another, so samples may "
                f"have been mixed up; if the case is wrong, correct its {name} and resubmit this",
            )
    return message.model_copy(update={"observations": kept})


def is_excluded(observation: Observation, problem: Problem) -> bool:
    """Tell whether an age or a sex is one that the problem does not allow."""
    name = observation.attribute(problem)
    return bool(
        name and observation.value is not None and _read(observation, problem, name) is None
    )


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
