import warnings

import pytest

from probewise.learn import read_table
from tests.support.openhtf_records import written


@pytest.fixture
def read(tmp_path):
    """Write STDF writers or OpenHTF records into a folder, and return its table and the notes."""

    def table_and_notes(*logs, **options):
        if logs and isinstance(logs[0], dict):
            written(tmp_path, *logs)
        else:
            for number, log in enumerate(logs):
                (tmp_path / f"{number}.stdf").write_bytes(log.closed())
        with warnings.catch_warnings(record=True, action="always") as caught:
            table = read_table(tmp_path, **options)
        return table, " ".join(str(each.message) for each in caught)

    return table_and_notes
