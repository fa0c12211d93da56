"""Label selectors, with the meaning that Kubernetes gives them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from devenv.kube.objects import Obj

NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
KEY = rf"((?=[^/]{{1,253}}/){DNS_LABEL}(\.{DNS_LABEL})*/)?{NAME}"
TAKES_VALUES = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}
UNMENTIONED_VALUE = "*"  # no well-formed requirement can name it


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str]

    def allows(self, value: str | None) -> bool:
        """None stands for a missing label."""
        is_named = value in self.values if self.values else value is not None
        return is_named == (self.operator in ("In", "Exists"))

    def flaw(self) -> str:
        if not re.fullmatch(KEY, self.key):
            return f"{self.key!r} is not a label key"
        if self.operator not in TAKES_VALUES:
            return f"{self.operator!r} is not one of {', '.join(TAKES_VALUES)}"
        if TAKES_VALUES[self.operator] != bool(self.values):
            return f"{self.operator} {'takes no' if self.values else 'needs'} values"
        bad = sorted(value for value in self.values if value and not re.fullmatch(NAME, value))
        return f"{bad[0]!r} is not a label value" if bad else ""


class Selector(NamedTuple):
    requirements: tuple[Requirement, ...]
    flaws: tuple[str, ...]

    @classmethod
    def parse(cls, selector: Obj) -> "Selector":
        requirements = [
            Requirement(key, "In", frozenset([value]))
            for key, value in selector.get("matchLabels", {}).items()
        ] + [
            Requirement(item["key"], item["operator"], frozenset(item.get("values", ())))
            for item in selector.get("matchExpressions", ())
        ]
        return cls(tuple(requirements), tuple(filter(None, map(Requirement.flaw, requirements))))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return not self.flaws and all(r.allows(labels.get(r.key)) for r in self.requirements)

    def overlaps(self, other: "Selector") -> bool:
        """Whether some conceivable labels match both. Of a malformed one, assume the worst."""
        both = self.requirements + other.requirements
        return bool(self.flaws or other.flaws) or all(
            _is_satisfiable([r for r in both if r.key == key]) for key in {r.key for r in both}
        )


def _is_satisfiable(on_one_key: list[Requirement]) -> bool:
    candidates = [None, UNMENTIONED_VALUE, *(value for r in on_one_key for value in r.values)]
    return any(all(r.allows(value) for r in on_one_key) for value in candidates)
