"""Checks that the archive's bundles are those which the administrative history records."""

import hashlib
from collections.abc import Iterator

from probewise.audit.bundles.bundle import Manifest
from probewise.audit.database import DatabaseSource
from probewise.audit.verifying.administration import Administration
from probewise.cases.administration import CasesArchived
from probewise.errors import UnavailableError
from probewise.store import archived
from probewise.store.archive_files import MANIFEST, ArchiveFiles


def archive_findings(source: DatabaseSource, administration: Administration) -> Iterator[str]:
    """Check each bundle that a case depends on. Of one that is not selected, read the manifest."""
    for bundle, (change, _) in administration.archives.items():
        if archived.is_in_use(source.connection, bundle):
            is_selected = source.is_whole or bundle in source.selection.bundles
            try:
                for name in _changed_files(source.archive, change, every_file=is_selected):
                    yield f"the archive's bundle {bundle}: {name} is not the file that was archived"
            except UnavailableError as error:
                yield str(error)


def _changed_files(
    files: ArchiveFiles, change: CasesArchived, *, every_file: bool
) -> Iterator[str]:
    content = files.manifest(change.bundle)
    if hashlib.sha256(content).hexdigest() != change.sha256:
        yield MANIFEST
    elif every_file:
        manifest = Manifest.model_validate_json(content)
        for name, expected in (manifest.sha256 | manifest.model_files).items():
            if files.sha256(change.bundle, name) != expected:
                yield name
