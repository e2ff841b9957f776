"""Named experiments: several requests, and a study of their results."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from seqtheory.core.errors import InputError, unknown
from seqtheory.core.study import Study
from seqtheory.engine import choose, registry
from seqtheory.engine.budgets import width_keys
from seqtheory.engine.plan import Request

CONFIG_FOLDER = "SEQTHEORY_CONFIG_DIR"
"""The environment variable that holds `--config-dir`, so that a config can name the files beside it."""

_KEYS = ("description", "study", "sweeps")
_SWEEP_KEYS = [field.name for field in dataclasses.fields(Request)]


def requests(experiment: Mapping[str, Any], overrides: Mapping[str, Any]) -> list[Request]:
    """An experiment's sweeps, with `overrides` (fields of Request) in place of their own values.

    Budget axes are overridden one by one, where a sweep sets them. The parameters of an `auto` solver go to each of
    the sweep's solvers that has them, so that `solver.steps=100` shortens a whole study.
    """
    for key in experiment.keys() - set(_KEYS):
        raise unknown("experiment key", key, _KEYS)
    if not experiment.get("sweeps"):
        raise InputError("An experiment needs a list under 'sweeps'.")
    return [_request(dict(sweep), dict(overrides)) for sweep in experiment["sweeps"]]


def study(experiment: Mapping[str, Any]) -> Study | None:
    """The experiment's study, if it has one."""
    return registry.make("study", experiment["study"]) if experiment.get("study") else None


def as_literal(text: str) -> str:
    """The text with each `${` escaped, so that OmegaConf does not take it for an interpolation."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _request(sweep: dict[str, Any], overrides: dict[str, Any]) -> Request:
    for key in (sweep.keys() | overrides.keys()) - set(_SWEEP_KEYS):
        raise unknown("sweep key", key, _SWEEP_KEYS)
    for key in {"target", "architecture"} - sweep.keys():
        raise InputError(f"Each sweep of an experiment needs a {key}.")
    sweep["budget"] = _budget(sweep.get("budget", {}), overrides.pop("budget", {}), (sweep | overrides)["architecture"])
    solver = overrides.get("solver")
    if isinstance(solver, Mapping) and solver.get("name") == choose.AUTO:
        own = sweep.get("solver", choose.AUTO)
        overrides["solver"] = [_tuned(each, solver) for each in (own if isinstance(own, list) else [own])]
    return Request(**sweep | overrides)


def _budget(own: Mapping[str, Any], typed: Mapping[str, Any], architecture: Any) -> dict[str, Any]:
    """A typed width, or a size that chooses one, replaces whichever of those the sweep has."""
    choices = architecture if isinstance(architecture, list | tuple) else [architecture]
    rivals = width_keys([registry.make("architecture", choice) for choice in choices])
    if any(typed.get(key) is not None for key in rivals):
        own = {key: values for key, values in own.items() if key not in rivals}
    return {**own, **typed}


def _tuned(solver: str | Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    name, parameters = registry.split("solver", solver)
    taken = choose.parameter_names(choose.families("solver").get(name, []))
    return {"name": name, **parameters, **{key: settings[key] for key in taken if settings.get(key) is not None}}
