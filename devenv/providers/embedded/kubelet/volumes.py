"""Volumes for claims. They hold no data."""

from devenv.kube.client import Client
from devenv.kube.objects import Obj, annotations_of, dig, name_of, namespace_of, uid_of
from devenv.kube.resources import CLAIMS, VOLUMES

PROVISIONER = "devenv.io/simulated"
PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"

# Named and bound as kind's default class is. Unlike that one, it expands, as most clouds' do.
STORAGE_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {
        "name": "standard",
        "annotations": {"storageclass.kubernetes.io/is-default-class": "true"},
    },
    "provisioner": PROVISIONER,
    "volumeBindingMode": "WaitForFirstConsumer",
    "allowVolumeExpansion": True,
}


async def serve(client: Client, claim: Obj) -> None:
    """The volume controller names the provisioner on a claim once it is time to provision."""
    if annotations_of(claim).get("volume.kubernetes.io/storage-provisioner") != PROVISIONER:
        return
    wanted = {"storage": claim["spec"]["resources"]["requests"]["storage"]}
    if not (volume := dig(claim, "spec", "volumeName")):
        await _provision(client, claim)
    elif dig(claim, "status", "capacity", default=wanted) != wanted:
        await client.patch(VOLUMES, volume, {"spec": {"capacity": wanted}})
        expanded = {"status": {"capacity": wanted}}
        await client.patch(
            CLAIMS, name_of(claim), expanded, namespace_of(claim), subresource="status"
        )


async def _provision(client: Client, claim: Obj) -> None:
    spec, uid = claim["spec"], uid_of(claim)
    volume = {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": f"pvc-{uid}", "annotations": {PROVISIONED_BY: PROVISIONER}},
        "spec": {
            "capacity": spec["resources"]["requests"],
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "storageClassName": spec["storageClassName"],
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {"namespace": namespace_of(claim), "name": name_of(claim), "uid": uid},
            "hostPath": {"path": "/simulated"},
        },
    }
    await client.apply(volume, "kubelet")


async def reclaim(client: Client, volume: Obj) -> None:
    if (
        annotations_of(volume).get(PROVISIONED_BY) == PROVISIONER
        and dig(volume, "status", "phase") == "Released"
        and dig(volume, "spec", "persistentVolumeReclaimPolicy") == "Delete"
    ):
        await client.delete(VOLUMES, name_of(volume))
