"""What a step may write to select and to match objects. Each check raises ValueError."""

import re
from typing import Any

from devenv.kube.matching import is_operation as is_operation
from devenv.kube.objects import Obj
from devenv.spec.problems import suggestion

OPERATORS = ("$exactly", "$not", "$regex", "$gte", "$lte")


def check_selection(selection: Obj) -> Obj:
    for key in ("apiVersion", "kind"):
        if not (isinstance(selection.get(key), str) and selection[key]):
            raise ValueError(f"give {key}, as in {{apiVersion: v1, kind: Pod}}")
    if not isinstance(selection.get("metadata", {}), dict):
        raise ValueError("metadata must be keys and values")
    for key in ("name", "namespace"):  # as from an empty variable; it would select everything
        if selection.get("metadata", {}).get(key, "given") in ("", None):
            raise ValueError(f"metadata.{key} is empty; give one, or leave the key out")
    return selection


def check_only_selects(selection: Obj) -> Obj:
    """Ignoring another field would delete more than was meant."""
    extra = selection.keys() - {"apiVersion", "kind", "metadata"}
    extra |= selection.get("metadata", {}).keys() - {"name", "namespace", "labels"}
    if extra:
        raise ValueError(f"delete selects by name, namespace and labels, not by {min(extra)}")
    if not selection.get("metadata", {}).get("labels", "given"):
        raise ValueError("metadata.labels is empty; give some, or leave the key out")
    return selection


def check_operators(pattern: Any) -> Any:
    if is_operation(pattern):
        for operator, operand in pattern.items():
            _check_operator(operator, operand)
    elif isinstance(pattern, dict | list):
        for inner in pattern.values() if isinstance(pattern, dict) else pattern:
            check_operators(inner)
    return pattern


def _check_operator(operator: str, operand: Any) -> None:
    if not operator.startswith("$"):
        raise ValueError(f"the field {operator!r} cannot stand beside an operator")
    if operator not in OPERATORS:
        raise ValueError(f"unknown operator {operator}; {suggestion(operator, OPERATORS)}")
    if operator == "$not":
        check_operators(operand)
    elif operator in ("$gte", "$lte") and type(operand) not in (int, float):
        raise ValueError(f"{operator} takes a number")
    elif operator == "$regex":
        try:
            re.compile(operand)
        except (re.error, TypeError) as error:
            raise ValueError(f"$regex takes a regular expression: {error}") from None
