"""What the administrative history adds up to: keys, models, revisions and the rest."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from probewise.audit.sealing.signing_key import is_signed_by_its_key
from probewise.audit.verifying.authority import Keys
from probewise.cases import administration as changes
from probewise.cases.administration import AdministrativeChange
from probewise.cases.history.chain import Event

_Change = TypeVar("_Change", bound=AdministrativeChange)


class Recorded(NamedTuple, Generic[_Change]):
    change: _Change
    event: Event


@dataclass
class Administration:
    keys: Keys = field(default_factory=Keys)
    models: dict[tuple[str, int], Recorded[changes.ModelPublished]] = field(default_factory=dict)
    revisions: dict[tuple[str, int], Recorded[changes.ProblemRevised]] = field(default_factory=dict)
    active_models: dict[str, int] = field(default_factory=dict)
    shadow_models: dict[str, int | None] = field(default_factory=dict)
    signatures: list[Recorded[changes.ModelSigned]] = field(default_factory=list)
    webhooks: dict[int, Recorded[changes.WebhookCreated]] = field(default_factory=dict)
    resolved: dict[int, changes.HeldResubmitted | changes.HeldDiscarded] = field(
        default_factory=dict
    )
    reinstated: list[Recorded[changes.TestReinstated]] = field(default_factory=list)
    key_changes: list[Recorded[changes.SigningKeyChanged]] = field(default_factory=list)
    restores: list[Recorded[changes.StoreRestored]] = field(default_factory=list)
    archives: dict[str, Recorded[changes.CasesArchived]] = field(default_factory=dict)
    _latest: str = ""

    def take(self, event: Event) -> str | None:
        """Add the next event, unless the service could not have written it. Then say why not."""
        if event.time < self._latest:
            return "it is dated before the event that it follows"
        if fault := self.keys.refusal_of_administrative(event) or self._contradiction(event):
            return fault
        self._latest = event.time
        match change := event.data:
            case changes.KeyCreated() | changes.KeyRevoked():
                self.keys.apply(change, event.time)
            case changes.ModelPublished():
                self.models[change.problem, change.version] = Recorded(change, event)
            case changes.ProblemRevised():
                self.revisions[change.problem, change.revision] = Recorded(change, event)
            case changes.ModelActivated():
                self.active_models[change.problem] = change.version
                if self.shadow_models.get(change.problem) == change.version:
                    del self.shadow_models[change.problem]
            case changes.ModelShadowed():
                self.shadow_models[change.problem] = change.version
            case changes.ModelSigned():
                self.signatures.append(Recorded(change, event))
            case changes.WebhookCreated():
                self.webhooks[change.id] = Recorded(change, event)
            case changes.WebhookDeleted():
                self.webhooks.pop(change.id, None)
            case changes.HeldResubmitted() | changes.HeldDiscarded():
                self.resolved[change.held_id] = change
            case changes.TestReinstated():
                self.reinstated.append(Recorded(change, event))
            case changes.CasesArchived():
                self.archives[change.bundle] = Recorded(change, event)
            case changes.SigningKeyChanged():
                self.key_changes.append(Recorded(change, event))
            case changes.StoreRestored():
                self.restores.append(Recorded(change, event))
        return None

    def _contradiction(self, event: Event) -> str | None:
        match change := event.data:
            case changes.KeyCreated() if change.name in self.keys.by_name:
                return "there is or was a key of this name"
            case changes.KeyRevoked() if not self.keys.can_be_revoked(change.name):
                return "there is no such key to revoke"
            case changes.ModelPublished() if not _is_next(
                self.models, change.problem, change.version
            ):
                return "its version is not the next"
            case changes.ProblemRevised():
                is_published = (change.problem, change.model_version) in self.models
                if not (is_published and _is_next(self.revisions, change.problem, change.revision)):
                    return "its model was never published, or its revision is not the next"
            case changes.ModelActivated():
                is_published = (change.problem, change.version) in self.models
                if not is_published or change.previous_version != self.active_models.get(
                    change.problem
                ):
                    return "its model was never published, or another was active before"
            case changes.ModelShadowed(problem=problem, version=int(version)):
                if (problem, version) not in self.models or self.active_models[problem] == version:
                    return "its model was never published, or is the active one"
            case changes.ModelSigned() if not self._names_what_was_in_force(change):
                return "it is not of that model's hash, or not of the terms that the model had"
            case changes.HeldResubmitted() | changes.HeldDiscarded() if (
                change.held_id in self.resolved
            ):
                return "the message has been dealt with before"
            case changes.SigningKeyChanged() | changes.StoreRestored():
                if not is_signed_by_its_key(change):
                    return "its signature is wrong"
        return None

    def _names_what_was_in_force(self, signed: changes.ModelSigned) -> bool:
        model = signed.problem, signed.version
        revised = (each.change for each in reversed(self.revisions.values()))
        latest = next(
            (each for each in revised if (each.problem, each.model_version) == model), None
        )
        if latest is None:
            return False
        in_force = self.models[model].change.sha256, latest.revision, latest.sha256
        return in_force == (signed.sha256, signed.revision, signed.terms_sha256)


def _is_next(numbered: Container[tuple[str, int]], problem: str, number: int) -> bool:
    follows = number == 1 or (problem, number - 1) in numbered
    return follows and (problem, number) not in numbered
