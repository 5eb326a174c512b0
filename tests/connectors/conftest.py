import pytest

from tests.support.samples import fit

CODES = {
    "glucose": {"codes": ["2345-7", "GLU"], "unit": "mg/dL", "unit_factors": {"mmol/L": 18}},
    "colour": {"category_codes": {"371240000": "red"}},
}


@pytest.fixture(scope="session")
def coded_model():
    return fit("all", problem={"attributes": CODES})


@pytest.fixture
def case(service, name, coded_model):
    """Waits for every test. Its reference is its problem's name, so it is unique."""
    return service.open(service.publish(name, coded_model), reference=name)


def stored_text(service):
    tables = [
        row[0]
        for row in service.sql(
            "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'models'"
        )
    ]
    logs = (log.read_text() for log in (service.stack.folder / "logs").iterdir())
    return "".join([*(str(service.sql(f"SELECT * FROM {table}")) for table in tables), *logs])
