"""What the tests of going live do again and again."""

from tests.support.samples import records


def post_todays(service, problem, X, y=None, given=None, prefix="S"):
    """Send the results that a table has, and its labels, as a lab would that knows of no model."""
    cases = [{"problem": problem, "reference": f"{prefix}{row}"} for row in X.index]
    rows = ({name: value for name, value in row.items() if value is not None} for row in records(X))
    results = (case | {"values": values} for case, values in zip(cases, rows, strict=True))
    assert {answer.status for answer in service.client.post_results(results)} == {"accepted"}
    for field, labels in (("label", y), ("given_label", given)):
        if labels is not None:
            told = (case | {field: label} for case, label in zip(cases, labels, strict=True))
            assert {answer.status for answer in service.client.post_outcomes(told)} == {"accepted"}
    service.all_settled(problem)


def answer_orders(service, problem, X, prefix="S"):
    rows = {f"{prefix}{row}": values for row, values in zip(X.index, records(X), strict=True)}
    while orders := service.all_orders(problem):
        service.client.post_results(
            {"order_id": o.id, "values": {a: rows[o.reference][a] for a in o.attributes}}
            for o in orders
        )


def report(service, problem, **params):
    return service.get(f"/v1/problems/{problem}/shadow", **params)


def said(service, *arguments, code=0, **options):
    done = service.command(*arguments, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def set_share(service, problem, version, share):
    answer = service.http.patch(
        f"/v1/problems/{problem}", json={"live_share": share}, params={"version": version}
    )
    assert answer.status_code == 200, answer.text
