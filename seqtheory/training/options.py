"""The keys of `trainer`: those that only place or watch a training, and those that change its weights."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from seqtheory.core.errors import InputError, unknown
from seqtheory.engine.fingerprint import hash_of

PLACEMENT: dict[str, Any] = {"accelerator": "auto", "devices": 1, "strategy": "auto", "num_nodes": 1}
WATCHING = ("logger", "log_every_n_steps", "profiler", "detect_anomaly")
SHAPING: dict[str, Any] = {
    "precision": None,
    "accumulate_grad_batches": 1,
    "gradient_clip_val": None,
    "gradient_clip_algorithm": None,
    "callbacks": [],
}
"""What changes the weights, and so enters a fit's key; each with its default."""

WIDE, NARROW = ("64", "64-true"), ("32", "32-true", "bf16-mixed", "16-mixed")
CHOICES: dict[str, tuple[Any, ...]] = {
    "accelerator": ("auto", "cpu", "cuda", "gpu"),
    "strategy": ("auto", "ddp"),
    "precision": (*WIDE, *NARROW),
    "gradient_clip_algorithm": ("norm", "value"),
}
_USED: dict[str, tuple[str, dict[str, Any]]] = {}


def checked(trainer: Mapping[str, Any]) -> dict[str, Any]:
    """The options as Lightning takes them, without those that are None. Raises InputError for a wrong one."""
    options = {key: value for key, value in trainer.items() if value is not None}
    for key, value in options.items():
        if key.startswith(("max_", "min_")):
            raise InputError(f"trainer.{key}: the length of a training is solver.steps.")
        if key not in (*PLACEMENT, *WATCHING, *SHAPING):
            raise unknown("trainer option", key, [*PLACEMENT, *WATCHING, *SHAPING])
        if key in CHOICES and str(value) not in CHOICES[key]:
            raise unknown(f"trainer.{key}", value, CHOICES[key])
        if key in ("num_nodes", "accumulate_grad_batches", "log_every_n_steps") and not (
            type(value) is int and value > 0
        ):
            raise InputError(f"trainer.{key}={value}: expected a whole number from 1.")
        if key == "gradient_clip_val" and not (type(value) in (int, float) and value >= 0):
            raise InputError(f"trainer.{key}={value}: expected a number from 0.")
        if key == "logger" and isinstance(value, str | int | Mapping) and not isinstance(value, bool):
            raise InputError(f"trainer.logger={value}: expected a Lightning logger. In a config, give its _target_.")
    if callbacks := options.pop("callbacks", None):
        options["callbacks"] = _listed(callbacks)
    return options


def shaping(trainer: Mapping[str, Any]) -> dict[str, Any]:
    """The options that change the weights, as JSON. A callback is its name, and a hash of its code and settings."""
    options = checked(trainer)
    found = {key: options[key] for key, default in SHAPING.items() if options.get(key, default) != default}
    if callbacks := found.get("callbacks"):
        found["callbacks"] = [f"{type(each).__name__} {_as_given(each)[0][:8]}" for each in callbacks]
    return found


@contextmanager
def lent(callbacks: Sequence[Any]) -> Iterator[None]:
    """Start each run with the callbacks' attributes as the user gave them. Afterwards they hold the run's."""
    given = [_as_given(callback) for callback in callbacks]
    for callback, (_, attributes) in zip(callbacks, given, strict=True):
        vars(callback).clear()
        vars(callback).update(_copied(attributes))
    try:
        yield
    finally:
        for callback, before in zip(callbacks, given, strict=True):
            for name in ("log", "log_dict"):  # Lightning's, which would keep the whole training alive.
                vars(callback).pop(name, None)
            _USED[hash_of(callback)] = before


def _as_given(callback: Any) -> tuple[str, dict[str, Any]]:
    """A callback's hash and attributes, as they were before our own runs changed them."""
    now = hash_of(callback)
    return _USED.get(now) or (now, _copied(vars(callback)))


def _copied(attributes: Mapping[str, Any]) -> dict[str, Any]:
    copies = dict(attributes)
    for name, value in attributes.items():
        with suppress(TypeError):  # Such as an open file, which all runs then share.
            copies[name] = copy.deepcopy(value)
    return copies


def _listed(callbacks: Any) -> list[Any]:
    """One callback, a list, or a mapping from names of the user's choosing, as Hydra composes them."""
    from lightning.pytorch import Callback

    listed = callbacks.values() if isinstance(callbacks, Mapping) else callbacks
    listed = [
        each for each in (listed if isinstance(callbacks, Mapping | list | tuple) else [listed]) if each is not None
    ]
    for each in listed:
        if not isinstance(each, Callback):
            raise InputError(
                f"trainer.callbacks: {each!r:.80} is no Lightning callback. In a config, give its _target_."
            )
    return listed
