"""From a repository's installation and programs to the components that suit them."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from devenv.errors import BadInput
from devenv.kube import built_in
from devenv.kube.built_in import namespace_named
from devenv.kube.objects import Obj, Ref, name_of, without
from devenv.kube.resources import DEPLOYMENTS
from devenv.onboarding import needs, pairing, processes, recipes
from devenv.onboarding.installation import Installation
from devenv.onboarding.packages import BASE, CHART, OVERLAY, PLAIN, WORKLOADS, Package
from devenv.onboarding.pairing import Pair
from devenv.onboarding.programs import RUNTIMES, Program
from devenv.onboarding.repository import TEST, YAML, Repository, remoteness, slug, words
from devenv.providers import kind_config
from devenv.providers.topology import Topology
from devenv.spec.cluster import Cluster

CERT_MANAGER = "cert-manager.io"
LEADER_ELECTION = {"--leader-elect", "--leader-elect=true"}
RESERVED = ("crds", "image", "namespaces", "operator")  # names of other components


@dataclass
class Entry:
    """A component, as it is written."""

    component: Obj
    comment: str
    guesses: list[str] = field(default_factory=list)


@dataclass
class Host:
    has_docker: bool
    has_sandbox: bool  # for private networks, and files at the pod's paths


class Proposal:
    def __init__(
        self,
        repository: Repository,
        programs: list[Program],
        installation: Installation,
        host: Host,
    ) -> None:
        self._repository, self._installation, self._host = repository, installation, host
        self.entries: list[Entry] = []
        self.warnings: list[str] = []
        # A runtime of the base image is seldom on a contributor's machine.
        absent = [p for p in programs if p.tool in RUNTIMES and not shutil.which(p.tool)]
        programs = [program for program in programs if program not in absent]
        self.warnings += [f"to run from source it needs {p.tool} on PATH" for p in absent]
        pairs = pairing.pairs(repository, programs, installation.objects(*WORKLOADS))
        self.pairs = [pair for pair in pairs if pair.workload["kind"] == DEPLOYMENTS.kind]
        self._loner = None if pairs else pairing.likeliest(repository, programs)
        stateful = (pair for pair in pairs if pair.workload["kind"] == "StatefulSet")
        self._stateful = None if self.pairs else next(stateful, None)
        replaced = [pair.workload for pair in (*self.pairs, self._stateful) if pair]
        self.left = [each for each in installation.objects(*WORKLOADS) if each not in replaced]
        self.operator = ""  # the component of the main process
        self.program: Program | None = None  # and what that runs

        image = self._image()
        self._add_packages()
        self._add_processes(only_embedded=bool(image))
        self.entries[:0] = [image] if image else []

    def provider(self) -> tuple[str, str]:
        """And the reason for it."""
        if self.operator:
            return "embedded", "the operator runs from source, so no container has to"
        if not self.left:
            return "embedded", "nothing here needs a container"
        if self._host.has_docker:
            return "kind", "the workloads need containers, and Docker answers"
        return "embedded", "Docker does not answer, so the pods can only be simulated"

    def kind_file(self) -> Path | None:
        """The project's only one, if both providers can honour it. A test's is for that test."""
        repository = self._repository
        files = repository.named(YAML)
        found = [f for f in files if repository.find(f, r"^apiVersion:\W*kind\.x-k8s\.io/")]
        if len(found) != 1 or len(found[0].parts) > 2 or words(found[0]) & {"ci", "e2e", "test"}:
            return None
        try:
            self._topology(found[0])
        except BadInput:
            return None
        # One that only spells out kind's defaults would do nothing but take the worker away.
        settings = without(repository.mapping(found[0]), "apiVersion", "kind", "name")
        is_plain = settings in ({}, {"nodes": [{"role": "control-plane"}]})
        return None if is_plain or "extraMounts" in repository.text(found[0]) else found[0]

    def node(self) -> str:
        """The name of a worker, or of the control plane if there is none."""
        file = self.kind_file()
        nodes = (self._topology(file) if file else Topology.of(None)).named("${cluster}")
        return min(nodes, key=lambda name: nodes[name].role != "worker")

    def _topology(self, kind_file: Path) -> Topology:
        version = Cluster().kubernetes_version
        return kind_config.simulated_topology(self._repository.folder / kind_file, version)

    def _add(self, name: str, component: Obj, comment: str, guesses: list[str]) -> str:
        while any(entry.component["name"] == name for entry in self.entries):
            name += "-2"
        self.entries.append(Entry({"name": name} | component, comment, guesses))
        return name

    def _add_packages(self) -> None:
        installation = self._installation
        for package in installation.packages:
            is_main = package is installation.packages[-1]
            foreign = built_in.of_unknown_kinds(package.objects, installation.objects())
            foreign = [
                obj for obj in foreign if Ref.of(obj).group != CERT_MANAGER
            ]  # it is supplied
            component = self._source(package, [o for o in package.objects if o not in foreign])
            guesses = []
            if is_main and installation.alternatives:
                others = ", ".join(map(str, installation.alternatives[:4]))
                guesses.append(f"{package} is the installation to use, and not {others}")
            if kinds := sorted({(obj["apiVersion"], obj["kind"]) for obj in foreign}):
                component["exclude"] = [{"apiVersion": api, "kind": kind} for api, kind in kinds]
                names = ", ".join(kind for _, kind in kinds)
                guesses.append(f"{names} can be left out: the cluster will not serve that")
            if is_main:
                guesses += self._adapt(component)
            if package.problem:
                self.warnings.append(f"{package} has to be mended first: {package.problem}")
            name = "manifests" if is_main else "crds"
            if package.form == CHART and (name := slug(package.paths[0].name)) in RESERVED:
                component["helm"]["release"], name = name, "chart"
            comment = "The installation." if is_main else "The CRDs, which the installation lacks."
            self._add(name, component, comment, guesses)

    def _adapt(self, component: Obj) -> Iterator[str]:
        """Fit the installation to the pods that will not run. Yields what that takes for true."""
        objects = self._installation.objects()
        if self._stateful:
            replaced = {"kind": "StatefulSet", "name": name_of(self._stateful.workload)}
            component.setdefault("exclude", []).append(replaced)
        if sidecar := self._webhook_sidecar():
            hooks = sorted({obj["kind"] for obj in objects if "webhooks" in obj})
            component.setdefault("exclude", []).extend({"kind": kind} for kind in hooks)
            yield f"it works without webhooks, which the container {sidecar} serves"
        if silent := [name_of(each) for each in self.left if needs.is_called(each, objects)]:
            component["unserved"] = "skip"
            yield f"where pods are simulated, it works with no calls to {', '.join(silent)}"
        elif not self.pairs and any(Ref.of(obj).group == CERT_MANAGER for obj in objects):
            component["unserved"] = "skip"
        for workload in (*self.left, *self._installation.objects("Job")):
            if obstacle := needs.obstacle(workload, objects):
                component["wait"] = False
                yield f"nothing needs {name_of(workload)}, which cannot start yet: {obstacle}"

    def _source(self, package: Package, objects: list[Obj]) -> Obj:
        installation = self._installation
        namespace = installation.namespace
        missing = built_in.missing_namespaces(objects, installation.objects())
        if package.form == CHART:
            if made := [namespace_named(name) for name in missing if name != namespace]:
                self._add("namespaces", {"manifests": made}, "The chart expects these.", [])
            helm = {"chart": str(package.paths[0]), "namespace": namespace}
            return {"helm": helm | ({"values": package.settings} if package.settings else {})}
        is_main = package is installation.packages[-1]
        where = {"namespace": namespace} if is_main and namespace != "default" else {}
        missing += built_in.missing_namespaces([{"metadata": where}], installation.objects())
        paths = package.paths if package.form in (OVERLAY, BASE) else self._folded(package.paths)
        sources = [*map(str, paths), *map(namespace_named, sorted(set(missing)))]
        return {"manifests": sources} | where | package.settings

    def _folded(self, files: list[Path]) -> list[Path]:
        """A folder in place of its files, wherever all that it holds are wanted."""
        others = self._repository.named(rf"{YAML}|.*\.json|Kustomization", TEST)
        mixed = {Path(), *(folder for f in set(others) - set(files) for folder in f.parents)}
        mixed |= {*Package(PLAIN, files).place.parents}
        widest = (next((p for p in file.parents[::-1] if p not in mixed), file) for file in files)
        return sorted(set(widest))

    def _add_processes(self, only_embedded: bool) -> None:
        above = [entry.component["name"] for entry in self.entries]
        for pair in self.pairs:
            is_repeat = any(p.program is pair.program for p in self.pairs[: self.pairs.index(pair)])
            name = self._process_name(pair)
            deployment = pair.workload
            target = f"{self._installation.namespace_of(deployment)}/{name_of(deployment)}"
            process = processes.standing_in(self._repository, pair, name, target)
            if is_repeat and process["command"][0] in process.get("build", []):
                output = process["command"][0]  # builds that run at once need a file each
                for key in ("build", "command"):
                    process[key] = [f"{w}-{name}" if w == output else w for w in process[key]]
            guesses = [f"{target} runs {pair.program.label}: {pair.evidence}"] * pair.is_guess
            objects = self._installation.objects()
            if absent := needs.absent_sources([pair.container], deployment, objects):
                guesses.append(f"{name} makes, or does without, {absent}, which nothing installs")
            is_told = "ready" in process or "webhookPort" in process  # of devenv's own ports
            ports = [] if is_told else needs.fixed_ports(deployment, objects, pair.program.text)
            if not self._host.has_sandbox and LEADER_ELECTION & {*pair.arguments}:
                process["command"].append("--leader-elect=false")
                guesses.append(f"{name} would not find its namespace here, so it elects no leader")
            if ports and self._host.has_sandbox:
                process["network"] = "private"
                guesses.append(
                    f"{name} needs no internet; `network: private` is there to hide its"
                    f" ports ({', '.join(map(str, ports))})"
                )
            component: Obj = {"needs": above} if self.pairs[1:] else {}
            component |= {"providers": ["embedded"]} if only_embedded else {}
            comment = "Runs from source, in its Deployment's place"
            comment += "." if pair.is_guess else f": {pair.evidence}."
            self._add_process(
                name, pair.program, component | {"process": process}, comment, guesses
            )
        if stateful := self._stateful:
            namespace = self._installation.namespace_of(stateful.workload)
            component = {"process": processes.unaccompanied(self._repository, stateful, namespace)}
            guess = f"{stateful.program.label} can run in its StatefulSet's place, with all rights"
            self._add_process("operator", stateful.program, component, "Runs from source.", [guess])
        if program := self._loner:
            component = {"process": processes.alone(program, "operator")}
            guess = f"{program.label} is the operator: no Deployment runs it, so it has all rights"
            self._add_process("operator", program, component, "Runs from source.", [guess])

    def _add_process(
        self, name: str, program: Program, component: Obj, comment: str, guesses: list[str]
    ) -> None:
        name = self._add(name, component, comment, guesses)
        self.operator, self.program = self.operator or name, self.program or program
        warning = f"{program.tool} is not on PATH; install it before `devenv up`"
        is_absent = program.tool.isalnum() and not shutil.which(program.tool)
        self.warnings += [warning] * (is_absent and warning not in self.warnings)

    def _process_name(self, pair: Pair) -> str:
        if pair is self.pairs[0]:
            return "operator"
        shared = set.intersection(*({*name_of(p.workload).split("-")} for p in self.pairs))
        own = name_of(pair.workload).split("-")
        return slug("-".join([word for word in own if word not in shared] or own))

    def _image(self) -> Entry | None:
        """For kind, unless a pod would lack what only a stand-in is given."""
        repository = self._repository
        workloads = [pair.workload for pair in self.pairs] or self.left
        if (
            len(workloads) != 1
            or self._stateful
            or self._loner
            or (self.pairs and needs.is_called(workloads[0], self._installation.objects()))
        ):
            return None
        dockerfile = pairing.dockerfile_of(
            repository, recipes.dockerfiles(repository), workloads[0]
        )
        name = pairing.image_of(workloads[0])
        if not dockerfile or not name.islower() or "://" in name or set(name) & set("$<{"):
            return None
        if "{{" in repository.text(dockerfile.path):
            return None  # a template of one
        for context in dict.fromkeys([Path(), dockerfile.path.parent]):
            sources = (context / source.lstrip("/") for source in dockerfile.copied)
            if remoteness(context) != TEST and all(
                "*" in s.name or repository.has(s) for s in sources
            ):
                image = {"name": name, "dockerfile": str(dockerfile.path)}
                image |= {"context": str(context)} if context.parts else {}
                comment = "Built and loaded into the nodes. It replaces the image of that name."
                return Entry({"name": "image", "providers": ["kind"], "image": image}, comment)
        return None  # it copies what another tool builds

    def _webhook_sidecar(self) -> str:
        """A process replaces a whole pod, but runs only its main container."""
        for pair in (
            each
            for each in self.pairs
            if needs.is_called(each.workload, self._installation.objects())
        ):
            for container in pair.workload["spec"]["template"]["spec"]["containers"]:
                if container is not pair.container and "webhook" in str(container.get("name")):
                    return str(container["name"])
        return ""
