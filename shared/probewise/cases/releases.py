"""This release, and the rules by which earlier ones decided."""

from probewise.deciding.model import Model

SOFTWARE = "0.3.0"  # as in pyproject.toml; a station has no distribution named probewise to ask
FIRST_RELEASE, SECOND_RELEASE = "0.1.0", "0.2.0"


def as_run_by(software: str, model: Model) -> Model:
    """Return the model as that release ran it."""
    return model.without_safeguards if software in (FIRST_RELEASE, SECOND_RELEASE) else model
