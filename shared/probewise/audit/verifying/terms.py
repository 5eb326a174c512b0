"""Checks the models and the revisions against the hashes that the administrative history has."""

import hashlib
from collections.abc import Iterator

from probewise.audit.record import UNREADABLE, Source
from probewise.audit.verifying.administration import Administration
from probewise.audit.verifying.conformance import ModelTerms, Prices
from probewise.deciding.profile import ProfileBins
from probewise.policies.model_file import ModelFile
from probewise.terms.problem import Problem

_Model = tuple[str, int]  # a problem, and a version


class TermsCheck:
    """A check of the stored terms, which keeps what the histories are checked against."""

    def __init__(self) -> None:
        self.by_model: dict[_Model, ModelTerms] = {}
        self.bins: dict[_Model, ProfileBins] = {}

    def check(self, source: Source, administration: Administration) -> Iterator[str]:
        present = source.model_versions()
        for problem, version in present:
            if not self._read_model(source, administration, problem, version):
                yield f"model {version} of {problem}: it is not the one that was published"
        for problem, version in (
            sorted(administration.models.keys() - present) if source.is_whole else ()
        ):
            yield f"model {version} of {problem}: it is missing"

        problems = {
            problem for problem, _ in (administration.models if source.is_whole else present)
        }
        awaited = {
            key: each.change for key, each in administration.revisions.items() if key[0] in problems
        }
        for problem, revision, definition in source.revisions():
            revised = awaited.pop((problem, revision), None)
            try:
                is_recorded = (
                    revised and revised.sha256 == hashlib.sha256(definition.encode()).hexdigest()
                )
                prices = Prices.of(Problem.model_validate_json(definition))
            except UNREADABLE:
                is_recorded = False
            if not (revised and is_recorded):
                yield f"revision {revision} of {problem}: it is not the one that was recorded"
            elif terms := self.by_model.get((problem, revised.model_version)):
                terms.prices[revision] = prices
        for problem, revision in awaited:
            yield f"revision {revision} of {problem}: it is missing"

    def _read_model(
        self, source: Source, administration: Administration, problem: str, version: int
    ) -> bool:
        try:
            published = administration.models[problem, version].change
            file = ModelFile.from_bytes(source.model_file(problem, version), try_out=False)
            bins = ProfileBins.of(file.model)
        except UNREADABLE:
            return False
        self.by_model[problem, version] = ModelTerms(file.model.problem, {})
        self.bins[problem, version] = bins._replace(
            edges=bins.edges.copy()
        )  # not a view of the file
        return (file.content_hash, file.model.policy) == (published.sha256, published.policy)
