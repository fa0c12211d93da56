"""Whether a refusal is the one that `fails` or `mayFail` names."""

import re
from collections.abc import Iterable

QUOTED = r'"(?:[^"\\\n]|\\.)*+"'
# Where a server, kubectl, Helm or devenv only repeats what it was sent.
ECHOES = [
    re.compile(pattern)
    for pattern in (
        rf"({QUOTED}) (?:is invalid|is forbidden|not found|already exists)",
        rf"(?:Invalid|Unsupported|Duplicate) value: ({QUOTED}|\{{.*?\}}(?=: )|map\[.*?\](?=: ))",
        rf"(?:error (?:when \w+|validating|parsing)|for:|Name:|Namespace:) ({QUOTED})",
        rf"failed (?:calling|to call) webhook:? (?:Post )?({QUOTED})",
        r"error when applying patch: (.*?) to: Resource:",
        r"typed patch object (\([^()]*\))",
        r"^([A-Z]\w+ [a-z0-9-]+/[\w.-]+): ",
    )
]


def is_reason(excuse: str, refusal: str, names: Iterable[str] = ()) -> bool:
    """Whether the words are there, and not merely in an object's name or an echoed request.

    `names` are those of the step's objects.
    """
    excuse, refusal = one_line(excuse), one_line(refusal)
    if excuse not in refusal:
        return False
    echoes = [match.span(1) for pattern in ECHOES for match in pattern.finditer(refusal)]
    named = set(names)
    for match in re.finditer(r'(?<=["/])[\w.:-]*\w|(?<= )[\w.-]+(?=/)|^\w+ ([\w.-]+):', refusal):
        if (match[1] or match[0]) in named:
            echoes.append(match.span())
    return any(
        not any(start <= found.start() and found.end() <= end for start, end in echoes)
        for found in re.finditer(re.escape(excuse), refusal)
    )


def one_line(text: str) -> str:
    return " ".join(text.split())
