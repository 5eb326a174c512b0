import socket

from probewise.cli.stack.processes import Child, free_port


def test_a_log_that_is_in_use_is_rotated_and_only_four_older_ones_are_kept(tmp_path):
    child = Child("api", [], tmp_path / "api.log")
    with child.log.open("ab", buffering=0) as log:  # as the process has it open
        for line in [b"line %d\n" % number for number in range(6)] + [b"short"]:
            log.write(line)
            child.rotate_log(most_bytes=6)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "api.log": "short",
        **{f"api.log.{age}": f"line {6 - age}\n" for age in range(1, 5)},
    }


def test_a_free_port_is_given_to_nobody_else_before_its_server_listens():
    """Without a reservation, about 30 of these 5,000 servers would get one of the ports."""
    reserved = {free_port() for _ in range(40)}
    for _ in range(5000):
        with socket.create_server(("127.0.0.1", 0)) as other:
            assert other.getsockname()[1] not in reserved
    port = reserved.pop()
    with socket.create_server(("127.0.0.1", port)):
        assert free_port(port) is None
