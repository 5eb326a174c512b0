import pytest


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes, and gives the file's path."""

    def save(content, name="file.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
