"""What keeps a CRD from being used."""

from typing import NamedTuple

from devenv.kube import crds
from devenv.kube.objects import Obj, is_terminating


class Obstacle(NamedTuple):
    why: str
    is_final: bool = False  # waiting will not remove it


UNREAD = Obstacle("could not be checked")
ABSENT = Obstacle("does not exist")
UNESTABLISHED = Obstacle("is not Established")
UNDISCOVERED = Obstacle("is Established, but not in discovery")
TERMINATING = Obstacle("is being deleted", is_final=True)


def obstacle(
    name: str, all_crds: dict[str, Obj], discovered: set[tuple[str, str]]
) -> Obstacle | None:
    """`discovered` holds the API version and plural of each resource in discovery."""
    if (crd := all_crds.get(name)) is None:
        return ABSENT
    if is_terminating(crd):
        return TERMINATING
    if rejection := crds.rejection(crd, all_crds.values()):
        return Obstacle(f"has names that the server rejects: {rejection}", is_final=True)
    if not crds.is_established(crd):
        return UNESTABLISHED
    served = {(resource.api_version, resource.plural) for resource in crds.served_resources(crd)}
    return None if served <= discovered else UNDISCOVERED
