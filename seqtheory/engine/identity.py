"""What stands for a component in a key.

A built-in is its spec: a golden test holds its numbers to its revision. Nobody holds a plugin to that, so its spec
gains the fingerprint of its code and, for a target or an architecture, the name of a behaviour. Behaviours are
compared with a tolerance, so they cannot be hashed: the store lists those that it has seen, each with its probes.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from seqtheory.core.component import Component, digest
from seqtheory.engine.fingerprint import Fingerprint, fingerprint
from seqtheory.engine.probes import Extent, Probe, agree, probe
from seqtheory.engine.store import Record, Store

log = logging.getLogger(__name__)


class Identity(NamedTuple):
    """`spec` enters the keys. See `Ladder` for the others."""

    spec: Record
    is_known: bool = True
    is_erratic: bool = False


def is_built_in(component: Component) -> bool:
    """Whether the component's class is one of seqtheory's own."""
    return type(component).__module__.startswith("seqtheory.")


def fingerprints(*components: Component) -> list[Fingerprint]:
    """The fingerprint of each part of the components that is not built in."""
    return [fingerprint(part) for component in components for part in component.parts() if not is_built_in(part)]


class Identities:
    """The identities of one plan's components, against what a store has seen. New probes are staged there."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._probes: dict[tuple[int, str], tuple[Component, Probe]] = {}
        self._code: dict[int, tuple[Component, Record]] = {}

    def spec(self, component: Component) -> Record:
        """The spec, with the code of a plugin. A target or an architecture that sets a revision vouches for its own."""
        if id(component) not in self._code:
            foreign = [part for part in component.parts() if not is_built_in(part)]
            is_probed = component.kind in ("target", "architecture")
            hashed = [part for part in foreign if not (is_probed and "revision" in vars(type(part)))]
            code = {"code": digest([fingerprint(part).code for part in hashed])} if foreign else {}
            self._code[id(component)] = component, component.spec | code
        return self._code[id(component)][1]

    def observed(self, component: Component, extents: Sequence[Extent]) -> Identity:
        """The identity of a target or an architecture that will be used on `extents`."""
        spec = self.spec(component)
        if "code" not in spec:
            return Identity(spec)
        seen = self._behaviours(component.spec, spec["code"])
        behaviour = next((name for name, files in seen.items() if self._fits(component, files)), None)
        is_new = behaviour is None
        if behaviour is None:
            first = self._probe(component, extents[0])
            if first[-1] is None or not agree(first, probe(component, extents[0])):
                return Identity(spec | {"behaviour": self._erratic(component)}, is_erratic=True)
            behaviour = digest(first)
            while behaviour in seen:  # That one agrees here, and differs elsewhere.
                behaviour = digest(behaviour)
        spec = spec | {"behaviour": behaviour}
        if is_new:
            self._announce(component, spec)
        is_known = True
        for extent in extents:
            file = f"probes/{digest(component.spec)}-{spec['code']}-{behaviour}-{digest(extent)}.json"
            if self.store.read_json(file) is None:
                self.store.staged[file] = {"extent": extent, "probe": self._probe(component, extent)}
            is_known &= file not in self.store.staged
        return Identity(spec, is_known)

    def _erratic(self, component: Component) -> str:
        log.warning(f"The {component.kind} {component.label} gives no repeatable output, so its trials are not reused.")
        return digest(fingerprints(component))

    def has_changed(self, component: Component, spec: Record) -> bool:
        """Whether a component that was rebuilt from a stored spec no longer behaves as it did."""
        plain = {key: spec[key] for key in component.spec}
        files = self._behaviours(plain, spec["code"]).get(spec["behaviour"], []) if "behaviour" in spec else []
        return not self._fits(component, files)

    def _behaviours(self, spec: Record, code: str) -> dict[str, list[str]]:
        """The files of each behaviour seen under a spec and code; those that were probed most come first."""
        files = defaultdict(list)
        for name in self.store.names("probes"):
            if name.startswith(f"{digest(spec)}-{code}-"):
                files[name.split("-")[2]].append(f"probes/{name}.json")
        return dict(sorted(files.items(), key=lambda item: -len(item[1])))

    def _fits(self, component: Component, files: Sequence[str]) -> bool:
        stored = filter(None, map(self.store.read_json, files))
        return all(agree(each["probe"], self._probe(component, each["extent"])) for each in stored)

    def _probe(self, component: Component, extent: Extent) -> Probe:
        key = id(component), digest(extent)
        if key not in self._probes:
            self._probes[key] = component, probe(component, extent)
        return self._probes[key][1]

    def _announce(self, component: Component, spec: Record) -> None:
        earlier = (name for name in self.store.names("probes") if name.startswith(digest(component.spec)))
        if any(f"probes/{name}.json" not in self.store.staged for name in earlier):
            log.warning(
                f"The {component.kind} {component.label} has changed, so its stored trials are not reused. They stay "
                f"in the folder, where the present one is {component.label} #{digest(spec)[:6]}."
            )
