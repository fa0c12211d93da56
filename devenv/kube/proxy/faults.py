"""Which fault a request meets. These are decisions alone: `route` acts on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from devenv.kube.matching import matches
from devenv.kube.objects import Obj, name_query, without
from devenv.kube.proxy.requests import READS, WRITES, is_set, resource_of

BEFORE_THE_SERVER = ("refuse",)
AFTER_THE_SERVER = ("crash", "lose-reply")
LASTING = ("hold", "skip", "stale")
FAULTS = (*BEFORE_THE_SERVER, *AFTER_THE_SERVER, *LASTING)
# A server gives these codes to no other verbs.
VERBS_REFUSED_WITH = {409: WRITES, 410: ("list", "watch"), 413: WRITES}


@dataclass(eq=False)
class Armed:
    do: str
    when: Obj
    code: int = 500  # of a refusal
    status: Obj = field(default_factory=dict)  # what a refusal says, in place of the usual
    times: int = 1
    nth: int = 1
    revision: int = 0  # of the store, that a lagging server has reached
    withheld: dict[str, int] = field(default_factory=dict)  # the latest revision, by resource
    passed: int = 0  # the matches that `nth` let by
    fired: int = 0
    obstacle: str = ""  # what kept it from firing when it was due

    def withhold(self, request: Obj, revision: int) -> None:
        resource = resource_of(request)
        self.withheld[resource] = max(revision, self.withheld.get(resource, 0))

    def has_expired(self, request: Obj, query: Mapping[str, str]) -> bool:
        """Whether a watch would replay what was skipped. Some clients retry before they list."""
        version = query.get("resourceVersion", "")
        if self.do != "skip" or is_set(query, "sendInitialEvents") or not version.isdecimal():
            return False
        return 0 < int(version) < self.withheld.get(resource_of(request), 0)

    def concerns(self, request: Obj) -> bool:
        if self.do in LASTING:  # it is about a resource, however that is read
            # A watch of every namespace or name covers the one in `when`, and can only lag whole.
            wider = [key for key in ("namespace", "name") if not request[key]]
            return request["verb"] in READS and matches(without(self.when, "verb", *wider), request)
        if request["verb"] not in VERBS_REFUSED_WITH.get(self.code, [request["verb"]]):
            return False
        is_any_reply = self.when.keys().isdisjoint(("code", "denied"))
        if self.do in AFTER_THE_SERVER and is_any_reply and request["code"] >= 400:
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


def refusal(fault: Armed, request: Obj) -> Obj:
    """Fields of its Status. Operators tell a conflict by the server's own words, too."""
    message = "devenv refused it: an injected fault"
    if fault.code == 409 and request["verb"] in ("update", "patch"):
        resource = resource_of(request)
        message = (
            f'Operation cannot be fulfilled on {resource} "{request["name"]}": the object has been'
            " modified; please apply your changes to the latest version and try again"
        )
    return {"message": message} | fault.status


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
    named = {"fieldSelector": name_query(request["name"])} if request["verb"] == "get" else {}
    exact = {"resourceVersion": str(revision), "resourceVersionMatch": "Exact"}
    return without(dict(query), "limit") | named | exact
