def test_a_key_file_that_is_lost_or_stale_is_replaced(service, name, tmp_path):
    def ensured():
        done = service.command("keys", "ensure", name, "--role", "metrics", "--file", file)
        with service.http_as(file.read_text()) as prometheus:
            assert prometheus.get("/metrics").status_code == 200
        return done.stdout.split()[-1]

    file = tmp_path / "key"
    assert (ensured(), file.stat().st_mode & 0o777) == (f"{name}.", 0o600)
    file.chmod(0o644)  # as release 0.2.0 left it
    assert (ensured(), file.stat().st_mode & 0o777) == (f"{name}.", 0o600)
    file.write_text("")
    assert ensured() == f"{name}-2."
