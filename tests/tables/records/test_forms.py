"""Known units, written as STDF and as OpenHTF in many forms, read back as the same table."""

import bz2
import gzip
import json
import lzma
import random

import pytest

from docs.examples.stdf_writer import FAILED, NOT_EXECUTED, Writer
from probewise.tables.stated_terms import StatedTerms
from tests.support.openhtf_records import phase, record, within

PACKERS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
TESTS = ("supply", "ripple", "leak")


def known_units(rng):
    """Eight units' readings, which pass from 0 to 10. Each unit stops at its first failure."""
    units = []
    for serial in range(8):
        readings = [round(rng.uniform(1, 9), 3) for _ in TESTS]
        if serial > 3 and rng.random() < 0.6:
            readings[rng.randrange(3) :] = [round(rng.uniform(11, 19), 3)]
        units.append(readings)
    return units


def assert_read_back(table, names, units):
    assert [row.dropna().tolist() for _, row in table[names].iterrows()] == units
    assert table["outcome"].tolist() == ["FAIL" if unit[-1] > 10 else "PASS" for unit in units]
    found = StatedTerms.of(table).attributes
    assert list(found) == names
    assert {(a.unit, a.limits.low, a.limits.high) for a in found.values()} == {("V", 0, 10)}


def as_stdf(rng, units, first, sites, has_text_per_site):
    log = Writer(rng.choice("<>"), lot=f"L{first}", started=1_000_000_000 + first)
    has_defaults_first, repeats_setup = rng.random() < 0.5, rng.random() < 0.5
    described = set()

    def add(number, value, site, flags):
        text = TESTS[number] + (f" ch{site}" if has_text_per_site else "")
        setup = (text, (0, 10)) if repeats_setup or text not in described else ()
        unit, scale = rng.choice(["V", "v", "volts"]), rng.choice([0, 3])
        log.ptr(number, value, *setup, site=site, flags=flags, unit=unit, scale=scale)
        described.add(text)

    for site in range(sites) if has_defaults_first else ():
        for number in range(3):
            add(number, 0, site, NOT_EXECUTED)
    for start in range(0, len(units), sites):
        together = list(enumerate(units[start : start + sites]))
        for site, _ in together:
            log.pir(site)
        for number in range(3):
            log.record(*rng.choice([(20, 10), (50, 30), (180, 1), (1, 80)]), "harmless")
            for site, unit in rng.sample(together, len(together)):
                if number < len(unit):
                    if rng.random() < 0.1:  # a first try that fails
                        add(number, 20 + rng.random(), site, FAILED)
                    add(number, unit[number], site, FAILED if unit[number] > 10 else 0)
        for site, unit in together:
            log.prr(first + start + site, site=site, flags=8 if unit[-1] > 10 else 0)
    return log.closed()


@pytest.mark.parametrize("seed", range(20))
def test_stdf_in_any_form_reads_back(read, tmp_path, seed):
    rng = random.Random(seed)
    units, sites = known_units(rng), rng.choice([1, 2, 4])
    has_text_per_site = sites > 1 and rng.random() < 0.5
    lots = [as_stdf(rng, units[at : at + 4], at, sites, has_text_per_site) for at in (0, 4)]
    for name, content in zip("ba", rng.choice([lots, [b"".join(lots)]]), strict=False):
        suffix, pack = rng.choice(list(PACKERS.items()))
        path = tmp_path / (name + rng.choice([".stdf", ".STD", ".dat"]) + suffix)
        path.write_bytes(pack(content + bytes(rng.randrange(10))))
    assert_read_back(read()[0], [f"{n} {name}" for n, name in enumerate(TESTS)], units)


@pytest.mark.parametrize("seed", range(20))
def test_openhtf_in_any_form_reads_back(read, tmp_path, seed):
    rng = random.Random(seed)
    units = known_units(rng)

    def run(name, value, *ending):
        written = rng.choice([float, str])(value)
        return phase(name, *ending, **{name: within(written, 0, 10, units={"suffix": "V"})})

    for serial, unit in enumerate(units):
        phases = [phase("trigger")]
        for name, value in zip(TESTS, unit, strict=False):
            retried = run(name, 30) | {"options": {"repeat_on_measurement_fail": True}}
            phases += rng.choice([[], [run(name, 30, "SKIP", "REPEAT")], [retried]])
            phases.append(run(name, value))
        outcome = "FAIL" if unit[-1] > 10 else "PASS"
        phases += [run(name, 0, "SKIP", "SKIP") for name in TESTS[len(unit) :]]
        document = record(serial, *phases, outcome=rng.choice([outcome, outcome.lower()]))
        text = json.dumps(document, indent=rng.choice([None, 2]), sort_keys=rng.random() < 0.5)
        suffix, pack = rng.choice(list(PACKERS.items()))
        content = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
        (tmp_path / f"{serial}{rng.choice(['.json', '.JSON'])}{suffix}").write_bytes(pack(content))
    assert_read_back(read()[0], list(TESTS), units)
