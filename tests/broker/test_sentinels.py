import pytest

from probewise.broker.sentinels import sentinels_in
from probewise.errors import InputError


def test_a_url_names_the_sentinels_their_login_and_the_primarys():
    found = sentinels_in("rediss+sentinel://me:p%40ss@a:1,b,[::1]:3/main/2?sentinel_password=x")
    assert found.addresses == [("a", 1), ("b", 26379), ("::1", 3)]
    assert (found.name, found.login) == ("main", {"username": None, "password": "x"})
    assert found.primary_url == "rediss://me:p%40ss@primary/2"
    assert sentinels_in("redis://host/0") is None


@pytest.mark.parametrize("rest", ["a:1", "a:1/", "a:port/main", "/main", "a,,b/main"])
def test_a_url_that_lacks_a_part_is_refused_without_showing_it(rest):
    with pytest.raises(InputError, match="PROBEWISE_REDIS_URL: must look like") as refusal:
        sentinels_in(f"redis+sentinel://:secret@{rest}")
    assert "secret" not in str(refusal.value)
