"""Writes a chart's rules as a decision table in DMN 1.3, the OMG's Decision Model and Notation."""

import json
import re
import unicodedata
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from probewise.learn.exports.rules import Need, TableRule
from probewise.learn.exports.svg import xml_text
from probewise.policies.chart.flow import comparisons_for
from probewise.terms.problem import Problem

_NAMESPACE = "https://www.omg.org/spec/DMN/20191111/MODEL/"
_SIGNS = {"above": ">", "at_least": ">=", "below": "<", "at_most": "<="}


def rules_dmn(rules: list[TableRule], problem: Problem, description: str) -> bytes:
    used = {name for rule in rules for name in rule.when}
    variables = _variable_names(name for name in problem.attributes if name in used)
    root = Element("definitions", xmlns=_NAMESPACE, id="chart", name="Flow chart")
    root.set("namespace", "urn:probewise:chart")
    SubElement(root, "description").text = xml_text(description)
    decision = SubElement(root, "decision", id="next_step", name="next_step")
    SubElement(decision, "variable", id="next_step_variable", name="next_step")
    table = Element("decisionTable", id="rules", hitPolicy="FIRST")
    for name, stem in variables.items():
        attribute = problem.attributes[name]
        of_value = f"{name} ({attribute.unit})" if attribute.unit else name
        for variable, label, kind in (
            (f"{stem}_status", f"{name}: status", "string"),
            (f"{stem}_value", of_value, "string" if attribute.categories else "number"),
        ):
            data = SubElement(root, "inputData", id=f"data_{variable}", name=variable)
            SubElement(data, "variable", id=f"variable_{variable}", name=variable, typeRef=kind)
            need = SubElement(decision, "informationRequirement", id=f"need_{variable}")
            SubElement(need, "requiredInput", href=f"#data_{variable}")
            column = SubElement(table, "input", id=f"input_{variable}", label=variable)
            SubElement(column, "description").text = xml_text(label)
            _with_text(column, "inputExpression", variable, typeRef=kind)
    for output in ("action", "tests", "label"):
        SubElement(table, "output", id=f"output_{output}", name=output, typeRef="string")
    for number, rule in enumerate(rules, start=1):
        row = SubElement(table, "rule", id=f"rule_{number}")
        SubElement(row, "description").text = xml_text(rule.why)
        for need_of in map(rule.when.get, variables):
            _with_text(row, "inputEntry", _strings(need_of.statuses) if need_of else "-")
            _with_text(row, "inputEntry", _value_test(need_of) if need_of else "-")
        for text in (rule.action, "; ".join(rule.tests), rule.label or ""):
            _with_text(row, "outputEntry", _strings([text]))
    decision.append(table)
    indent(root)
    content: bytes = tostring(root, encoding="UTF-8", xml_declaration=True)
    return content + b"\n"


def _variable_names(names: Iterable[str]) -> dict[str, str]:
    """Name each attribute by letters, digits and underscores, so that no name is taken for code."""
    stems: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        stem = "_".join(re.findall("[A-Za-z0-9]+", plain))
        stem = stem if stem[:1].isalpha() else f"x{stem}"
        while stem in stems.values():
            stem += f"_{len(stems) + 1}"
        stems[name] = stem
    return stems


def _with_text(parent: Element, tag: str, text: str, **attributes: str) -> None:
    SubElement(SubElement(parent, tag, attributes), "text").text = text


def _strings(texts: Iterable[str]) -> str:
    """Write string literals. JSON's escapes are also those of DMN's expression language."""
    literals = ",".join(json.dumps(text, ensure_ascii=False) for text in texts)
    return re.sub("[\x80-\x9f\u2028\u2029\ufffe\uffff]", lambda c: f"\\u{ord(c[0]):04x}", literals)


def _value_test(need: Need) -> str:
    if need.one_of:
        return _strings(need.one_of)
    if need.none_of:
        return f"not({_strings(need.none_of)})"
    ends = {
        name: np.format_float_positional(at, trim="-")
        for name, at in comparisons_for(need.least, need.most).items()
    }
    if len(ends) < 2:
        return next((f"{_SIGNS[name]} {at}" for name, at in ends.items()), "-")
    opening, closing = "(" if "above" in ends else "[", ")" if "below" in ends else "]"
    return f"{opening}{'..'.join(ends.values())}{closing}"
