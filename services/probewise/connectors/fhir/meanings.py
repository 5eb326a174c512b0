"""What the elements around an Observation's value say about whether it counts."""

from collections.abc import Iterator

from probewise.connectors.doubts import SOUND_SPECIMEN, Doubt, other_codes
from probewise.connectors.fhir.elements import Component, Concept, Observation, Specimen


def doubts_about_observation(sent: Observation) -> Iterator[Doubt]:
    """Yield the doubts that hold an Observation's own value and those of all its components."""
    for name in sent.unknown_elements(without={"component", *Component.model_fields} - {"code"}):
        if not name.startswith("value"):  # which is about its own value alone
            yield Doubt.about_unknown(f"Observation.{name}")
    about = {link.reference for link in (sent.subject, sent.specimen) if link.reference}
    if any(link.reference not in about for link in sent.focus):
        yield Doubt("Observation.focus", "says that it is about something other than its subject")
    if sent.meta.has_label("SUBSETTED"):
        yield Doubt("Observation.meta", "marks it as incomplete (SUBSETTED)", "SUBSETTED")


def doubts_about_value(
    measured: Component, specimen: Specimen, report_status: str | None
) -> Iterator[Doubt]:
    """Yield the doubts about a value that is stated: from its own element, specimen and report."""
    path = path_of(measured)
    if isinstance(measured, Observation):  # its other elements have been looked at
        names = [n for n in measured.unknown_elements(without={"component"}) if "." in n]
    else:
        names = measured.unknown_elements()
    yield from (Doubt.about_unknown(f"{path}.{name}") for name in names)
    if measured.data_absent_reason:
        yield Doubt(f"{path}.dataAbsentReason", "says why there is no value, although there is one")
    yield from (Doubt.about_unknown(f"Specimen.{name}") for name in specimen.unknown_elements())
    if specimen.status not in ("", "available", "unavailable"):  # the last is also one used up
        yield Doubt("Specimen.status", "says that the specimen is unsatisfactory, or in error")
    conditions = codes_of(specimen.condition)
    unfit = "may mean that the specimen was unfit"
    yield from other_codes("Specimen.condition", conditions, SOUND_SPECIMEN, unfit)
    if report_status in ("cancelled", "entered-in-error"):
        yield Doubt("DiagnosticReport.status", f"is {report_status}, although it lists this value")


def codes_of(concepts: list[Concept]) -> list[str]:
    """List what each concept says: its codes of HL7's own if it has any, or else what it has."""
    codes = []
    for concept in concepts:
        coded = [each for each in concept.coding if each.code]
        standard = [each.code for each in coded if "hl7.org" in each.system]
        codes += standard or [each.code for each in coded] or [concept.text]
    return codes


def path_of(measured: Component) -> str:
    return "Observation" if isinstance(measured, Observation) else "Observation.component"
