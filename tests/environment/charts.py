import json
import tarfile

SETTINGS = """
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: {{ .Chart.Name }}}
    data: {values: {{ omit .Values "global" | toJson | quote }}}
"""


class Charts:
    """Charts in a site's folder, installed with one version of Helm."""

    def __init__(self, site, version):
        self.site, self.version = site, version

    def write(self, path="chart", *, templates=(), crds=(), values=None, **about):
        about = {"apiVersion": "v2", "name": path.rpartition("/")[2], "version": "1.0.0", **about}
        self.site.write(f"{path}/Chart.yaml", about)
        self.site.write(f"{path}/values.yaml", values or {})
        for folder, documents in (("templates", templates), ("crds", crds)):
            (self.site.project.folder / path / folder / "all.yaml").unlink(missing_ok=True)
            if documents:
                self.site.write(f"{path}/{folder}/all.yaml", *documents)

    def pack(self, name, **content):
        self.write(f"sources/{name}", **content)
        file = self.site.project.folder / f"{name}-1.0.0.tgz"
        with tarfile.open(file, "w:gz") as archive:
            archive.add(self.site.project.folder / "sources" / name, name)
        return file.read_bytes()

    def component(self, name="app", fields=None, **helm):
        helm = {"chart": "chart", "namespace": self.site.name, **helm}
        return {"name": name, "helm": helm, "needs": [], **(fields or {})}

    def up(self, *components, **options):
        return self.site.up(*components, helm=self.version, **options)

    def install(self, state="ready", prune_data=False, **helm):
        result = self.up(self.component(**helm), prune_data=prune_data)["app"]
        assert result.state == state, result
        return result

    def values_of(self, name):
        return json.loads(self.site.get(self.site.object("ConfigMap", name))["data"]["values"])


def hook(obj, when="pre-install"):
    return obj | {"metadata": obj["metadata"] | {"annotations": {"helm.sh/hook": when}}}
