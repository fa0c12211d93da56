"""The validating webhook."""

from aiohttp import web

from devenv.kube.client import Client
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import Obj, dig
from node_readiness.decisions.admission import violations, warnings
from node_readiness.model.rule import RULES, Rule

PATH = "/validate-readiness-node-x-k8s-io-v1alpha1-nodereadinessrule"


def webhook_routes(client: Client) -> list[web.RouteDef]:
    async def answer(http: web.Request) -> web.Response:
        try:
            request = (await http.json())["request"]
            response = {"uid": request["uid"], **await review(client, request)}
        except (ValueError, KeyError, TypeError) as error:
            raise web.HTTPBadRequest(text=f"not an AdmissionReview of a rule: {error!r}") from error
        return web.json_response(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        )

    return [web.post(PATH, answer)]


async def review(client: Client, request: Obj) -> Obj:
    submitted, is_new = request["object"], request["operation"] == "CREATE"
    if submitted["spec"] == dig(request, "oldObject", "spec"):
        return {"allowed": True}  # or a rule older than the webhook could never lose its finalizer
    existing, problems = [], []
    try:
        # Not from the cache, which may lack a rule that was created a moment ago.
        existing = [Rule.parse(rule) for rule in await client.items(RULES)]
    except (ApiError, Unreachable) as error:
        problems.append(f"cannot list the rules to look for conflicts: {error}")
    problems += violations(submitted, existing, is_new=is_new)
    if problems:
        return {"allowed": False, "status": {"code": 403, "message": "; ".join(problems)}}
    return {"allowed": True, "warnings": list(warnings(Rule.parse(submitted))) if is_new else []}
