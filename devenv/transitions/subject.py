"""Reading the sample, and the CRD that defines it."""

from dataclasses import dataclass
from pathlib import Path

from devenv.errors import BadInput
from devenv.kube.objects import Obj, dig
from devenv.kube.resources import CRDS
from devenv.spec import documents
from devenv.spec.manifests import objects_in

# Finalizers and owners would have a say in when the object is deleted.
KEPT_METADATA = ("name", "namespace", "labels", "annotations")


@dataclass(frozen=True)
class Subject:
    crd: Obj  # with the sample's version alone, so that no conversion webhook is needed
    sample: Obj

    @property
    def version(self) -> Obj:
        version: Obj = self.crd["spec"]["versions"][0]
        return version


def read(crd_file: Path, sample_file: Path) -> Subject:
    """Other objects in either file are ignored, so the two may be one file."""
    crds = [obj for obj in _objects(crd_file) if obj["kind"] == CRDS.kind]
    if not crds:
        raise BadInput(
            f"there is no {CRDS.kind} in {crd_file}.", "Give the CRD's file, then the sample's."
        )
    served = {
        _identity(crd, version): (crd, version)
        for crd in crds
        for version in _versions(crd)
        if dig(version, "served")
    }
    samples = [obj for obj in _objects(sample_file) if (obj["apiVersion"], obj["kind"]) in served]
    if len(samples) != 1:
        kinds = ", ".join(f"{kind} of {api_version}" for api_version, kind in served)
        raise BadInput(
            f"{sample_file} holds {len(samples)} objects that {crd_file} defines.",
            f"Give exactly one. It serves: {kinds or 'nothing'}.",
        )
    [sample] = samples
    crd, version = served[sample["apiVersion"], sample["kind"]]
    spec = crd["spec"] | {"versions": [version | {"storage": True}]}
    spec.pop("conversion", None)
    metadata = {key: value for key, value in sample["metadata"].items() if key in KEPT_METADATA}
    namespace = metadata.pop("namespace", None) or "default"
    if spec.get("scope") == "Namespaced":
        metadata["namespace"] = namespace
    return Subject(crd | {"spec": spec, "status": {}}, sample | {"metadata": metadata})


def _identity(crd: Obj, version: Obj) -> tuple[str, str]:
    """The apiVersion and kind of its objects."""
    api_version = f"{dig(crd, 'spec', 'group')}/{dig(version, 'name')}"
    return api_version, str(dig(crd, "spec", "names", "kind"))


def _versions(crd: Obj) -> list[Obj]:
    versions = dig(crd, "spec", "versions")
    return versions if isinstance(versions, list) else []


def _objects(file: Path) -> list[Obj]:
    return objects_in(documents.read_file(file), documents.shown(file))
