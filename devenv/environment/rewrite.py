"""The changes that devenv makes to a component's objects on their way to the cluster."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from devenv.environment.live import Install
from devenv.environment.stand_in.substitution import StandIns
from devenv.kube.objects import Obj, image_name, labels_of
from devenv.spec.environment import Component


@dataclass(frozen=True)
class Rewriter:
    """Its fields count among a component's inputs: when one changes, it is installed again."""

    labels: dict[str, str]
    images: dict[str, str]
    stand_ins: StandIns

    @classmethod
    def of(cls, install: Install) -> "Rewriter":
        environment = install.environment
        awaited = install.awaited
        built = {c.image.name for c in environment.plan.components if c.image and c.name in awaited}
        images = {name: image for name, image in environment.images.items() if name in built}
        return cls(install.component.labels, images, StandIns.planned(environment))

    @property
    def is_idle(self) -> bool:
        return not (self.labels or self.images or self.stand_ins.targets)

    def rewrite(self, objects: list[Obj]) -> list[Obj]:
        """Objects that need no change come back as they are; the others are copies."""
        return self.stand_ins.scaled_down([self._rewrite(obj) for obj in objects])

    def _rewrite(self, obj: Obj) -> Obj:
        if self.labels:
            obj = obj | {"metadata": obj["metadata"] | {"labels": labels_of(obj) | self.labels}}
        if self.images and any(map(self._built_image, _containers(obj))):
            obj = copy.deepcopy(obj)
            for container in filter(self._built_image, _containers(obj)):
                # The image is on the nodes, and in no registry.
                container.update(image=self._built_image(container), imagePullPolicy="IfNotPresent")
        return obj

    def _built_image(self, container: Obj) -> str | None:
        """What replaces a container's image, if that is one of ours under any tag."""
        return self.images.get(image_name(container["image"]))


def _containers(value: Any) -> Iterator[Obj]:
    """Wherever they are: custom resources hold pod templates too."""
    if isinstance(value, list):
        for item in value:
            yield from _containers(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in ("containers", "initContainers") and isinstance(item, list):
                yield from (
                    c for c in item if isinstance(c, dict) and isinstance(c.get("image"), str)
                )
            else:
                yield from _containers(item)


def options_of(component: Component) -> list[object]:
    """Those that leave objects out. They count among its inputs too."""
    return [*component.excluded_objects, *filter(None, [component.unserved == "skip"])]
