"""Which fault a request meets. These are decisions alone: `route` acts on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from devenv.kube.matching import matches
from devenv.kube.objects import Obj, without
from devenv.kube.proxy.requests import READS

BEFORE_THE_SERVER = ("refuse",)
AFTER_THE_SERVER = ("crash", "lose-reply")
LASTING = ("hold", "skip", "stale")


@dataclass(eq=False)
class Armed:
    do: str
    when: Obj
    code: int = 500  # of a refusal
    times: int = 1
    nth: int = 1
    revision: int = 0  # of the store, that a lagging server has reached
    passed: int = 0  # the matches that `nth` let by
    fired: int = 0
    obstacle: str = ""  # what kept it from firing when it was due

    def concerns(self, request: Obj) -> bool:
        if self.do in LASTING:  # it is about a resource, however that is read
            return request["verb"] in READS and matches(without(self.when, "verb"), request)
        if self.do in AFTER_THE_SERVER and "code" not in self.when and request["code"] >= 400:
            return False  # the server has not acted
        return matches(self.when, request)


def strike(faults: Iterable[Armed], kinds: tuple[str, ...], request: Obj) -> Armed | None:
    """Count a request towards the faults of these kinds, and give the one that fires on it.

    Of two that are due, the earlier fires, and the later waits for the next match.
    """
    struck = None
    for fault in faults:
        if fault.do in kinds and fault.fired < fault.times and fault.concerns(request):
            if fault.passed + 1 < fault.nth:
                fault.passed += 1
            elif not struck:
                fault.fired += 1
                struck = fault
    return struck


def lasting(faults: Iterable[Armed], request: Obj, kinds: tuple[str, ...] = LASTING) -> list[Armed]:
    return [fault for fault in faults if fault.do in kinds and fault.concerns(request)]


def allows_old_data(request: Obj, query: Mapping[str, str], revision: int) -> bool:
    """Whether a server may answer from that revision.

    See "Resource versions" in Kubernetes' API Concepts.
    """
    version, match = query.get("resourceVersion", ""), query.get("resourceVersionMatch", "")
    if request["verb"] == "watch" or request["subresource"] or query.get("continue"):
        return False
    if not (version.isascii() and version.isdigit()):
        return False
    is_paged = request["verb"] == "list" and query.get("limit", "0") != "0"
    is_exact = match == "Exact" or (is_paged and not match)
    return version == "0" or (not is_exact and int(version) <= revision)


def old_list(request: Obj, query: Mapping[str, str], revision: int) -> dict[str, str]:
    """The query of a list that holds what a read would have seen at a revision.

    A get cannot ask for an exact revision. A cache, which is what lags, ignores `limit`.
    """
    named = (
        {"fieldSelector": f"metadata.name={request['name']}"} if request["verb"] == "get" else {}
    )
    exact = {"resourceVersion": str(revision), "resourceVersionMatch": "Exact"}
    return without(dict(query), "limit") | named | exact
