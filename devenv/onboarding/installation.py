"""Choosing among a repository's packages, by what they hold once rendered."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from devenv.environment import sources
from devenv.environment.helm.preview import preview
from devenv.errors import DevenvError
from devenv.events import Emit
from devenv.host import toolchain
from devenv.kube import built_in
from devenv.kube.objects import Obj, dig, namespace_of
from devenv.kube.resources import CRDS, DEPLOYMENTS
from devenv.onboarding import pairing
from devenv.onboarding.packages import BASE, CHART, DEFAULT, OVERLAY, WORKLOADS, Package, Packages
from devenv.onboarding.programs import Program
from devenv.onboarding.repository import PRODUCT, Repository, remoteness, slug
from devenv.spec.cluster import Cluster
from devenv.spec.environment import Helm
from devenv.spec.manifests import objects_in

MOST_TRIED = 8
RENDER_SECONDS = 60  # a kustomization or a chart may have to download its parts


@dataclass
class Installation:
    packages: list[Package] = field(default_factory=list)  # in order; the operator's is the last
    namespace: str = "default"  # of the objects that name none
    alternatives: list[Package] = field(default_factory=list)

    def objects(self, *kinds: str) -> list[Obj]:
        return [o for p in self.packages for o in p.objects if not kinds or o["kind"] in kinds]

    def lacks_namespaces(self, objects: list[Obj]) -> list[str]:
        """Those that the objects name, and that it neither has nor is given."""
        used = {self.namespace, *map(namespace_of, self.objects())}
        missing = built_in.missing_namespaces(objects, [*self.objects(), *objects])
        return [name for name in missing if name not in used]

    def namespace_of(self, obj: Obj) -> str:
        return namespace_of(obj) or self.namespace


async def choose(
    repository: Repository, programs: list[Program], name: str, emit: Emit
) -> Installation:
    packages = Packages(repository)
    renderer = _Renderer(repository, packages, f"{slug(name)}-system", emit)
    candidates, tried = packages.with_workloads(), []
    for package in candidates[:MOST_TRIED]:
        await renderer.render(package)
        tried.append((merit := _merit(repository, programs, package), package))
        if all(merit):
            break
    merit, best = max(tried, key=lambda pair: pair[0], default=((False,), None))
    chosen = [best] if best and merit[0] else []
    if not (chosen and chosen[0].of_kind(CRDS.kind)):
        chosen[:0] = await renderer.first(packages.with_crds(), only_crds=True)
    chosen = chosen or await renderer.first(packages.of_anything(), only_crds=False)
    installation = Installation(chosen)
    installation.alternatives = [
        package
        for package in candidates
        if package not in chosen
        and [DEFAULT] not in (each.paths for each in chosen)
        and (package.problem or package.form in (CHART, OVERLAY))
        and remoteness(package.place) == PRODUCT
    ]
    if chosen:
        is_chart = chosen[-1].form == CHART
        installation.namespace = renderer.namespace if is_chart else _expected_namespace(chosen[-1])
    return installation


def _merit(repository: Repository, programs: list[Program], package: Package) -> tuple[bool, ...]:
    """Whether it is the project's; renders; runs one of its programs; and grants that rights."""
    pairs = pairing.pairs(repository, programs, package.of_kind(*WORKLOADS))
    is_product = remoteness(package.place) == PRODUCT
    workloads = [pair.workload for pair in pairs] or package.of_kind(*WORKLOADS)
    bound = {
        dig(subject, "name")
        for binding in package.of_kind("ClusterRoleBinding", "RoleBinding")
        for subject in binding.get("subjects") or []
    }
    has_rights = any(account_of(workload) in bound for workload in workloads)
    is_sure = has_rights and any(not pair.is_guess for pair in pairs)
    return (
        bool(workloads or package.problem) if is_product else is_sure,
        not package.problem,
        bool(pairs) or not any(program.is_client for program in programs),
        has_rights,
        not any(map(_is_refused, package.objects)),
        package.is_self_contained,
    )


def _is_refused(obj: Obj) -> bool:
    """A CRD of a removed version, or a binding that leaves its namespace to an overlay."""
    if obj["kind"] == "ClusterRoleBinding":
        accounts = (s for s in obj.get("subjects") or [] if dig(s, "kind") == "ServiceAccount")
        return not all(account.get("namespace") for account in accounts)
    return bool(obj["kind"] == CRDS.kind and obj["apiVersion"] != CRDS.api_version)


def account_of(workload: Obj) -> str:
    pod = dig(workload, "spec", "template", "spec")
    return str(dig(pod, "serviceAccountName") or dig(pod, "serviceAccount") or "default")


def _expected_namespace(package: Package) -> str:
    """Where its bindings look for the ServiceAccount of a Deployment that names no namespace."""
    accounts = {
        account_of(each) for each in package.of_kind(DEPLOYMENTS.kind) if not namespace_of(each)
    }
    expected = (
        str(subject["namespace"])
        for binding in package.of_kind("ClusterRoleBinding", "RoleBinding")
        for subject in binding.get("subjects") or []
        if dig(subject, "name") in accounts
        and re.fullmatch(r"[a-z0-9-]+", str(dig(subject, "namespace", default="")))
    )
    return next(expected, "default")


@dataclass
class _Renderer:
    repository: Repository
    packages: Packages
    namespace: str  # a chart's
    emit: Emit

    async def first(self, candidates: list[Package], only_crds: bool) -> list[Package]:
        for package in candidates[:MOST_TRIED]:
            if only_crds and package.form not in (CHART, OVERLAY, BASE):
                kinds = {f: {o["kind"] for o in self.repository.objects(f)} for f in package.paths}
                package.paths = [file for file in kinds if kinds[file] == {CRDS.kind}]
            await self.render(package)
            wanted = package.of_kind(CRDS.kind) if only_crds else package.objects
            if len(built_in.of_unknown_kinds(wanted, [])) < len(wanted):
                return [package]
        return []

    async def render(self, package: Package) -> None:
        try:
            with anyio.fail_after(RENDER_SECONDS):
                if package.form == CHART:
                    await self._chart(package)
                elif package.form in (OVERLAY, BASE):
                    for path in package.paths:
                        package.objects += await self._kustomization(package, path)
                else:
                    package.paths = self.packages.consistent(package.paths) or package.paths[:1]
                    files = self.packages.consistent(package.paths)
                    package.objects = [o for file in files for o in self.repository.objects(file)]
        except (DevenvError, TimeoutError) as error:
            problem = str(error) or f"it was not rendered in {RENDER_SECONDS} s"
            package.problem = problem.replace(f"{self.repository.folder}/", "")

    async def _kubectl(self) -> Path:
        return await toolchain.find("kubectl", Cluster().kubernetes_version, self.emit)

    async def _kustomization(self, package: Package, path: Path) -> list[Obj]:
        flags = package.settings.get("kustomizeFlags", [])
        try:
            text = await sources.load(self.repository.folder / path, self._kubectl, flags)
        except DevenvError as error:
            wanted = {
                flag for sign, flag in sources.KUSTOMIZE_CURES.items() if sign in error.message
            }
            if wanted <= set(flags):
                raise
            package.settings["kustomizeFlags"] = sorted({*flags, *wanted})
            return await self._kustomization(package, path)
        return objects_in(text.content, str(path))

    async def _chart(self, package: Package) -> None:
        """Its dependencies are downloaded only if it does not render without them."""
        repository, (path,) = self.repository, package.paths
        values = repository.mapping(path / "values.yaml")
        package.settings = _crd_switch(values)

        async def render(more: Obj, may_download: bool) -> None:
            release = {"chart": ".", "release": slug(path.name), "namespace": self.namespace}
            helm = Helm.model_validate(release | {"values": package.settings | more})
            seen = await preview(repository.folder / path, helm, Cluster(), self.emit, may_download)
            package.objects, package.is_self_contained = seen.objects, not seen.left_out
            package.settings |= more

        try:
            await render({}, may_download=False)
        except DevenvError:
            # A release fills in where the image is. A stand-in never pulls it.
            texts = (
                repository.text(f) for f in repository.files if path / "templates" in f.parents
            )
            asked = re.findall(r"\.Values\.image\.(registry|repository|tag)\b", "".join(texts))
            image = {key: "devenv" for key in asked if not dig(values, "image", key)}
            await render({"image": image} if image else {}, may_download=True)


def _crd_switch(values: Obj) -> Obj:
    """The value that has a chart install its CRDs, if it is off."""
    for key, value in values.items():
        if key.lower() in ("crd", "crds") and isinstance(value, dict):
            for inner in value.keys() & {"create", "enable", "enabled", "install"}:
                return {key: {inner: True}} if value[inner] is False else {}
    keys = (key for key in values if re.fullmatch(r"(?i)(create|install)CRDs?", key))
    return {key: True for key in keys if values[key] is False}
