"""What stands for a component in a key.

A built-in is its spec: a golden test holds its numbers to its revision. Nobody holds a plugin to that, so its spec
gains a hash of its code and, for a target or an architecture, the name of a behaviour. Behaviours are compared with a
tolerance, so they cannot be hashed: the store lists those that it has seen, each with its data and its probes.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from seqtheory.core.component import Component, digest
from seqtheory.engine.fingerprint import Data, Fingerprint, fingerprint, same
from seqtheory.engine.probes import Extent, Probe, agree, probe
from seqtheory.engine.store import Record, Store

log = logging.getLogger(__name__)


class Identity(NamedTuple):
    """`spec` enters the keys. `unseen` holds the places of the extents on which the store has no probe of it."""

    spec: Record
    unseen: Collection[int] = ()
    is_erratic: bool = False


def is_built_in(component: Component) -> bool:
    """Whether the component's class is one of seqtheory's own."""
    return type(component).__module__.startswith("seqtheory.")


def fingerprint_of(*components: Component) -> Fingerprint:
    """That of all the parts of the components that are not built in. Without any, it is empty."""
    parts = [fingerprint(part) for component in components for part in component.parts() if not is_built_in(part)]
    data = {f"{index}/{key}": value for index, part in enumerate(parts) for key, value in part.data.items()}
    return Fingerprint(digest([part.code for part in parts]) if parts else "", data)


class Identities:
    """The identities of one plan's components, against what a store has seen. New probes are staged there."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._probes: dict[tuple[int, str], tuple[Component, Probe]] = {}
        self._fingerprints: dict[int, tuple[Component, Fingerprint]] = {}

    def spec(self, component: Component) -> Record:
        """The spec, with the code of a plugin."""
        code = self._fingerprint(component).code
        return component.spec | {"code": code} if code else component.spec

    def observed(self, component: Component, extents: Sequence[Extent]) -> Identity:
        """The identity of a target or an architecture that will be used on `extents`."""
        spec = self.spec(component)
        if "code" not in spec:
            return Identity(spec)
        seen, data = self._behaviours(component.spec, spec["code"]), self._fingerprint(component).data
        behaviour = next((name for name, stored in seen.items() if self._fits(component, stored, data)), None)
        if behaviour:
            data = seen[behaviour][0]["data"]
        else:
            first = self._probe(component, extents[0])
            if first[-1] is None or not agree(first, probe(component, extents[0])):
                log.warning(f"The {component.kind} {component.label} gives no repeatable output, so it is not reused.")
                return Identity(spec | {"behaviour": digest(data)}, is_erratic=True)
            data = same(data, fingerprint_of(component).data)  # What probing has changed is a cache or a log.
            behaviour = digest(first)
            while behaviour in seen:  # That one agrees here, and differs elsewhere.
                behaviour = digest(behaviour)
            self._announce(component, spec | {"behaviour": behaviour})
        unseen = set()
        for place, extent in enumerate(extents):
            file = f"probes/{digest(component.spec)}-{spec['code']}-{behaviour}-{digest(extent)}.json"
            if self.store.read_json(file) is None:
                self.store.staged[file] = {"extent": extent, "probe": self._probe(component, extent), "data": data}
            if file in self.store.staged:
                unseen.add(place)
        return Identity(spec | {"behaviour": behaviour}, unseen)

    def has_changed(self, component: Component, spec: Record) -> bool:
        """Whether a component that was rebuilt from a stored spec no longer behaves as it did."""
        plain = {key: spec[key] for key in component.spec}
        stored = self._behaviours(plain, spec["code"]).get(spec["behaviour"], []) if "behaviour" in spec else []
        return not self._fits(component, stored, None)

    def _behaviours(self, spec: Record, code: str) -> dict[str, list[Record]]:
        """The probes of each behaviour seen under a spec and code; those that were probed most come first."""
        found, prefix = defaultdict(list), f"{digest(spec)}-{code}-"
        for name in self.store.names("probes"):
            if name.startswith(prefix) and (stored := self.store.read_json(f"probes/{name}.json")):
                found[name.split("-")[2]].append(stored)
        return dict(sorted(found.items(), key=lambda item: -len(item[1])))

    def _fits(self, component: Component, stored: Sequence[Record], data: Data | None) -> bool:
        if data is not None and len(same(stored[0]["data"], data)) < len(stored[0]["data"]):
            return False
        return all(agree(each["probe"], self._probe(component, each["extent"])) for each in stored)

    def _fingerprint(self, component: Component) -> Fingerprint:
        if id(component) not in self._fingerprints:
            self._fingerprints[id(component)] = component, fingerprint_of(component)
        return self._fingerprints[id(component)][1]

    def _probe(self, component: Component, extent: Extent) -> Probe:
        key = id(component), digest(extent)
        if key not in self._probes:
            self._probes[key] = component, probe(component, extent)
        return self._probes[key][1]

    def _announce(self, component: Component, spec: Record) -> None:
        prefix = digest(component.spec)
        earlier = (name for name in self.store.names("probes") if name.startswith(prefix))
        if any(f"probes/{name}.json" not in self.store.staged for name in earlier):
            log.warning(
                f"The {component.kind} {component.label} has changed, so its stored trials are not reused. They stay "
                f"in the folder, where the present one is {component.label} #{digest(spec)[:6]}."
            )
