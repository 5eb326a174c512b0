"""The model file: a safetensors container with one JSON header. It holds data only."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from probewise.config.caps import enforce
from probewise.deciding.arrays import Arrays
from probewise.deciding.baseline import Baseline
from probewise.deciding.batch import Known
from probewise.deciding.miss_rate.evidence import MissRateEvidence
from probewise.deciding.model import Model
from probewise.disk import naming, read_bytes, write_bytes
from probewise.errors import InputError
from probewise.policies.registry import POLICIES, name_taken, policy_class
from probewise.terms.problem import Problem
from probewise.terms.problem_checks import checked
from probewise.wording import validated

FORMAT = 3  # has the domain; a reader of format 2 would decide without the safeguards


@dataclass
class ModelFile:
    model: Model
    classes: list[Any]  # the labels with the types that they had in training
    evaluation: dict[str, Any] | None = None  # cross-validated figures, for the console

    @cached_property
    def _header(self) -> dict[str, Any]:
        baseline, evidence = self.model.baseline, self.model.miss_rate_evidence
        domain = self.model.domain
        return {
            # A model that was read from an earlier file keeps the hash that may have been signed.
            "format": 2 if domain and domain.is_estimated else FORMAT,
            "policy": self.model.policy,
            "problem": self.model.problem.document(),
            "classes": self.classes,
            "evaluation": self.evaluation,
            **({"today": baseline.model_dump()} if baseline else {}),
            **({"miss_limit": evidence.model_dump(exclude_unset=True)} if evidence else {}),
        }

    @cached_property
    def content_hash(self) -> str:
        return _content_hash(self._header, self.model.arrays)

    def to_bytes(self) -> bytes:
        policy = self.model.policy_class
        if POLICIES.get(policy.name, policy).bind != policy.bind:
            raise name_taken(policy)  # the file would open as the other, and decide otherwise
        header = json.dumps({**self._header, "sha256": self.content_hash})
        arrays = {name: np.array(array, order="C") for name, array in self.model.arrays.items()}
        return safetensors.numpy.save(arrays, {"probewise": header})

    @classmethod
    def from_bytes(cls, content: bytes, *, try_out: bool = True) -> "ModelFile":
        """Read a model file from its bytes, and check it.

        `try_out` has the model decide once. That builds its planner, many times the file's size.
        """
        enforce("max_model_bytes", len(content), "bytes in the model file")
        try:
            arrays = safetensors.numpy.load(content)
            # The library reads metadata only from files on disk; the container's layout is simple.
            size = int.from_bytes(content[:8], "little")
            header = json.loads(json.loads(content[8 : 8 + size])["__metadata__"]["probewise"])
            version, recorded = int(header["format"]), header.pop("sha256")
        except (SafetensorError, ValueError, KeyError, TypeError, RecursionError):
            raise InputError("this is not a Probewise model file, or it is cut short") from None
        if version > FORMAT:
            raise InputError(
                f"the model file has format {version}, and this Probewise reads up to {FORMAT}; "
                "upgrade Probewise"
            )
        if recorded != _content_hash(header, arrays):
            raise InputError("the model file is damaged: its content does not match its hash")
        try:
            problem = checked(validated(Problem, header["problem"]))
            baseline = (
                validated(Baseline, header["today"], ["today"]) if "today" in header else None
            )
            evidence = None
            if problem.max_miss:
                evidence = validated(MissRateEvidence, header["miss_limit"], ["miss_limit"])
                evidence.changed_terms(problem)
            model = Model(problem, policy_class(header["policy"]), arrays, baseline, evidence)
            if try_out:
                model.decide([Known({})])
            stored = cls(model, list(header["classes"]), header["evaluation"])
        except InputError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"the model file's parts do not fit together ({error!r})") from None
        stored.content_hash = recorded
        return stored


def _content_hash(header: dict[str, Any], arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(header, separators=(",", ":")).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"\n{name} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
    return digest.hexdigest()


def read_model(path: Path) -> ModelFile:
    with naming(path):
        return ModelFile.from_bytes(read_bytes(path, "max_model_bytes"))


def write_model(path: Path, stored: ModelFile) -> None:
    write_bytes(path, stored.to_bytes())
