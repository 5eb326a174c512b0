from probewise.cli.stack.processes import Child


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
