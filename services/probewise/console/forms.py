"""Forms: reading one that was sent, and showing it again with what was typed if it is refused."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from fastapi import Depends, Request, Response

from probewise.api.call import RequestContext
from probewise.api.failures import explained
from probewise.errors import ConflictError, InputError, NotFoundError, ProbewiseError
from probewise.intake.documents import check_text
from probewise.store.ids import digest
from probewise.store.unit_of_work import UnitOfWork
from probewise.usecases.entries import Entry, stamp_of

_MOST_FIELDS = 20_000  # a form can have a field for every attribute or test
_LASTING_ANSWERS = (
    "vouched",
    "replace",
    "claimed_by",
    "own_terms",
    "in_shadow",
    "live",
    "accept_skips",
)


class Choice(NamedTuple):
    """A button that sends the form again, with `name` set to `value`."""

    text: str
    name: str
    value: str = "yes"


class Link(NamedTuple):
    text: str
    address: str


@dataclass
class Refusal(Exception):
    """Why a form was not acted on: errors in its fields, or a question that it must answer."""

    errors: dict[str, str] = field(default_factory=dict)  # by field
    remarks: Sequence[str] = ()  # about the form as a whole
    choices: Sequence[Choice] = ()
    link: Link | None = None
    status: int = 422
    is_preview: bool = False  # nothing is wrong; the form asks for a reason, and to confirm

    @classmethod
    def of(cls, error: ProbewiseError, fields: Mapping[str, str]) -> "Refusal":
        """Make a refusal that puts the error beside the field that it names, if the form has it."""
        status, named = explained(error)[0].status, error.field or ""
        for name in (named, f"field:{named}", f"value:{named.removeprefix('values.')}"):
            if named and name in fields:
                return cls({name: error.message}, status=status)
        return cls(remarks=[str(error)], status=status)


class Field(NamedTuple):
    id: str
    name: str
    value: str
    error: str | None

    @property
    def attributes(self) -> dict[str, str]:
        invalid = {"aria-invalid": "true", "aria-describedby": f"{self.id}-error"}
        return {"id": self.id, "name": self.name, **(invalid if self.error else {})}


@dataclass
class FormState:
    """A form as a template shows it: with what was typed, and why it was refused, if it was."""

    id: str
    typed: Mapping[str, str] = field(default_factory=dict)
    refusal: Refusal | None = None
    is_shown: bool = False
    _with_a_field: set[str] = field(default_factory=set)

    def field(self, name: str, default: object = None) -> Field:
        self._with_a_field.add(name)
        value = self.typed.get(name, "" if default is None else str(default))
        error = self.refusal.errors.get(name) if self.refusal else None
        return Field(f"{self.id}-{digest(name)[:8]}", name, value, error)

    @property
    def answers(self) -> dict[str, str]:
        """The answers to earlier questions.

        Each names what it was about, and so holds for that alone.
        """
        return {name: self.typed[name] for name in _LASTING_ANSWERS if self.typed.get(name)}

    def seen(self, entry: Entry | None) -> str:
        """Return the stamp of the entry as it was when the form was first shown."""
        return self.typed.get("seen") or stamp_of(entry)

    def was_answered(self, name: str) -> bool:
        """Tell whether the field was sent with a value, or as one that is unobtainable."""
        return name in self.typed and bool(self.typed[name] or self.typed.get("unobtainable"))

    def remarks(self) -> list[str]:
        """List the remarks, and the errors of fields that the page no longer has.

        That way no error is lost.
        """
        if self.refusal is None:
            return []
        errors = self.refusal.errors
        return [*self.refusal.remarks, *(errors[n] for n in errors if n not in self._with_a_field)]


async def read_form(request: Request) -> dict[str, str]:
    """Read a posted form's fields.

    A field that was not sent is empty. A file goes to `request.state.upload`.
    """
    fields: dict[str, str] = defaultdict(str)
    request.state.upload = b""
    async with request.form(max_files=1, max_fields=_MOST_FIELDS) as form:
        for name, value in form.multi_items():
            if isinstance(value, str):
                check_text(name + value, name)
                fields[name] = value.strip()
            else:
                request.state.upload, fields[name] = await value.read(), ""
    return fields


def typed_values(fields: Mapping[str, str], prefix: str = "value:") -> dict[str, str]:
    """Return the fields with the prefix, without it. Empty ones are included."""
    return {k.removeprefix(prefix): text for k, text in fields.items() if k.startswith(prefix)}


def refuse(request: Request, form_id: str, fields: Mapping[str, str], error: Exception) -> None:
    """Have the page that is rendered next show the form as it was typed, with the error."""
    refusal = error if isinstance(error, Refusal) else None
    if refusal is None:
        assert isinstance(error, ProbewiseError)
        refusal = Refusal.of(error, fields)
    request.state.refused = FormState(form_id, dict(fields), refusal)


class Submission(RequestContext):
    """A posted form. A double click sends the same form twice, which then acts once."""

    def __init__(self, request: Request) -> None:
        super().__init__(request, digest(request.state.content))
        self.form: dict[str, str] = request.state.form

    def act(
        self, action: Callable[[UnitOfWork], Response], *, or_show: Callable[[], Response]
    ) -> Response:
        """Run `action`, or show the form again with the reason if it is refused.

        `or_show` renders the page that the form is on.
        """
        sent = dict(self.form)
        try:
            return self.write(action)
        except (Refusal, InputError, ConflictError, NotFoundError) as error:
            refuse(self.request, self.form["form_id"], sent, error)
            return or_show()


Submit = Annotated[Submission, Depends(Submission)]


def typed_percentage(form: Mapping[str, str], field: str) -> str:
    """Read a field that is in percent, whether or not the sign was typed."""
    return form[field].removesuffix("%").strip() + "%"
