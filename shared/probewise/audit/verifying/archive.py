"""Checks that the archive's bundles are those which the administrative history records."""

import hashlib
from collections.abc import Iterable, Iterator

from probewise.audit.bundles.bundle import Manifest
from probewise.audit.verifying.administration import Administration
from probewise.cases.administration import CasesArchived
from probewise.errors import UnavailableError
from probewise.store.archive_files import ArchiveFiles


def archive_findings(
    files: ArchiveFiles, bundles: Iterable[str], administration: Administration
) -> Iterator[str]:
    for bundle in sorted(bundles):
        if recorded := administration.archives.get(bundle):
            try:
                for name in _changed_files(files, recorded.change):
                    yield f"the archive's bundle {bundle}: {name} is not the file that was archived"
            except UnavailableError as error:
                yield str(error)


def _changed_files(files: ArchiveFiles, archived: CasesArchived) -> Iterator[str]:
    content = files.manifest(archived.bundle)
    if hashlib.sha256(content).hexdigest() != archived.sha256:
        yield "manifest.json"
        return
    manifest = Manifest.model_validate_json(content)
    for name, expected in (manifest.sha256 | manifest.model_files).items():
        if files.sha256(archived.bundle, name) != expected:
            yield name
