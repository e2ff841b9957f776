"""Take trials out of a results folder, with whatever only they used."""

import re
from collections.abc import Collection, Iterable

from seqtheory.engine.results import preview_name
from seqtheory.engine.store import Record, Store, to_json

_OWN_FILE = re.compile(r"(?:records|fits|weights|evidence|grid|targets|data|studies)/[\w-][\w.-]*")


def remove(store: Store, trials: Collection[str]) -> None:
    """Delete the trials' records first, so that a kill leaves only files that nothing refers to."""
    assert store.root
    records = store.records()
    removed = [record for record in records if record["trial"] in trials]
    kept = [record for record in records if record["trial"] not in trials]
    unused = {record.get("fit") for record in removed} - {record.get("fit") for record in kept}
    fits = {f"fits/{name}.json": store.read_json(f"fits/{name}.json") or {} for name in store.names("fits")}
    dropped = {name: fit for name, fit in fits.items() if fit and fit["id"] in unused}
    others = [fit for name, fit in fits.items() if name not in dropped]
    files = (_inputs(removed) - _inputs(kept)) | (_arrays([*removed, *dropped.values()]) - _arrays([*kept, *others]))
    for name in [
        *(f"records/{record['trial']}.json" for record in removed),
        *dropped,
        *_studies(store, trials),
        *files,
    ]:
        if _OWN_FILE.fullmatch(name):  # A record from elsewhere must not reach outside the store.
            (store.root / name).unlink(missing_ok=True)


def _arrays(records: Iterable[Record]) -> set[str]:
    """The weights, evidence and grids of trials or fits."""
    return {f"{name}.safetensors" for record in records for name, _ in record.get("files", {}).values()}


def _inputs(records: Iterable[Record]) -> set[str]:
    """The data that the trials' components use, and their targets' previews."""
    files = set()
    for record in records:
        spec = record["spec"]
        files.add(f"{preview_name(spec['target'], spec['horizon'])}.safetensors")
        described = to_json([spec, record.get("stored")]).decode()
        files.update(f"data/{name}" for name in re.findall(r'"\$(?:array|file)": "([^"]+)"', described))
    return files


def _studies(store: Store, trials: Collection[str]) -> list[str]:
    """Those whose charts were made from any of the trials. Running the experiment again makes them anew."""
    names = [f"studies/{name}.json" for name in store.names("studies")]
    return [name for name in names if not set(trials).isdisjoint((store.read_json(name) or {}).get("trials", trials))]
