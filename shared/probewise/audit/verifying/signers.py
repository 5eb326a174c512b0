"""Which keys may have signed the checkpoints."""

from collections.abc import Collection, Iterator

from probewise.audit.record import place
from probewise.audit.sealing.checkpoints import Checkpoint
from probewise.audit.sealing.signing_key import is_signed, statement_of
from probewise.audit.verifying.administration import Administration, Recorded
from probewise.cases.administration import SigningKeyChanged
from probewise.cases.history.chain import ADMINISTRATION


class Signers:
    """The signing keys that a verification trusts.

    A trusted key vouches for the key that it has handed over to, and for those before it.

    If no key is `given`, the first one met is taken on trust, and so is each recorded change.
    """

    def __init__(self, given: Collection[str], administration: Administration) -> None:
        self.taken_on_trust: str | None = None
        self.unrecorded_changes = 0
        self._administration = administration
        self._trusted: set[str] = set()
        self._last: Checkpoint | None = None
        self._trust(given)

    def refusal(self, checkpoint: Checkpoint) -> str | None:
        """Say why a checkpoint's signer is not accepted, or return None.

        Call this for each checkpoint with a sound signature, in order.
        """
        key, last, self._last = checkpoint.public_key, self._last, checkpoint
        if not self._trusted:
            self.taken_on_trust = key
            self._trust([key])
        if key not in self._trusted:
            return f"it is signed by a key that is not trusted, {key}"
        changes = [each.change for each in self._trusted_changes()]
        earlier = [change for change in changes if change.checkpoint < checkpoint.number]
        if earlier and earlier[-1].public_key != key:
            return f"it is signed by a key that had been replaced, {key}"
        if any(
            c.checkpoint == checkpoint.number and c.checkpoint_hash != checkpoint.digest
            for c in changes
        ):
            return "it is not the one after which the signing key was changed"
        self.unrecorded_changes += bool(last and last.public_key != key and not earlier)
        return None

    def may_have_signed(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.public_key in self._trusted

    def findings(self) -> Iterator[str]:
        """Yield the faults of the events that a signing key has signed.

        Call this after the checkpoints.
        """
        for change, event in self._administration.key_changes:
            if change.public_key not in self._trusted:
                yield (
                    f"{place(ADMINISTRATION, event.sequence)}: it names a new signing key, "
                    f"{change.public_key}, for which no trusted key vouches; if the operator "
                    "confirms that key, give it as --public-key"
                )
        for restore, event in self._administration.restores:
            if restore.public_key not in self._trusted:
                yield f"{place(ADMINISTRATION, event.sequence)}: its key is not trusted"

    def _trust(self, keys: Collection[str]) -> None:
        self._trusted = set(keys)
        changes = [each.change for each in self._administration.key_changes]
        for change in changes:
            is_vouched_for = change.previous_public_key in self._trusted and is_signed(
                statement_of(change), change.previous_public_key, change.previous_signature
            )
            if is_vouched_for or self.taken_on_trust:
                self._trusted.add(change.public_key)
        for change in reversed(changes):
            if change.public_key in self._trusted:
                self._trusted.add(change.previous_public_key)

    def _trusted_changes(self) -> Iterator[Recorded[SigningKeyChanged]]:
        changes = self._administration.key_changes
        return (each for each in changes if each.change.public_key in self._trusted)
