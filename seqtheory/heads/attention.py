"""`st.attention`: bracket every head of a language model, rank its layers, and try the ranking on the model."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field

from seqtheory.core.component import Component
from seqtheory.core.errors import InputError
from seqtheory.core.problem import Effort
from seqtheory.core.progress import shows_progress
from seqtheory.engine.views import Views
from seqtheory.families.mixers.architectures import MAX_WIDTH, WIDTHS
from seqtheory.families.mixers.targets import MAX_STEPS
from seqtheory.heads.brackets import Head, Plan, bracket_layers
from seqtheory.heads.findings import Findings
from seqtheory.heads.loading import LEAST_TOKENS, load
from seqtheory.heads.page import PAGE, TABLES, write_findings

if TYPE_CHECKING:
    from seqtheory.heads.substitution import Reading

LEAST_ERROR = 1e-6  # The matrices are computed in float32.
BRACKET_SHARE = 0.8  # Of the time, for the progress bar.

Progress = Callable[[float, str], None]
Rows = list[dict[str, Any]]
States = Annotated[int, Field(ge=1, le=MAX_WIDTH)]


@dataclass(frozen=True)
class Attention(Component):
    """The settings, checked as any component's parameters are."""

    kind: ClassVar[str] = "command"
    tokens: Annotated[int, Field(ge=LEAST_TOKENS, le=MAX_STEPS)]
    error: Annotated[float, Field(ge=LEAST_ERROR, lt=1)]
    states: States
    ladder: Annotated[tuple[States, ...], BeforeValidator(lambda value: np.atleast_1d(value).tolist())]
    effort: Effort


@shows_progress
def attention(
    model: str | os.PathLike[str],
    text: str | os.PathLike[str],
    *,
    tokens: int = 256,
    error: float = 0.1,
    states: int = 8,
    ladder: Sequence[int] = WIDTHS,
    effort: Effort = "standard",
    out: str | os.PathLike[str] | None = None,
    progress: Progress = lambda done, doing: None,
) -> Findings:
    """How far each attention head of a causal language model is from a recurrence, on the first `tokens` of a text.

    `model` is a folder or a Hugging Face name. `text` is the text itself, or the Path of a file. Each head is
    bracketed at the state sizes in `ladder`, and gets the size that it needs for the relative `error`. The layers are
    ranked, and replaced, at the size `states`. With `out`, a page, figures and tables are written there.
    """
    settings = Attention(tokens, error, states, ladder, effort)  # type: ignore[arg-type]  # It converts the ladder.
    folder = None if out is None else _free_folder(Path(out).expanduser())
    name = os.fspath(model)
    progress(0, "loading the model")
    loaded = load(name, text if isinstance(text, str) else _read(Path(text).expanduser()), settings.tokens)
    from seqtheory.heads.substitution import Reading  # imports torch and transformers

    reading = Reading(*loaded)
    progress(0, "bracketing the heads")
    plan = Plan(sorted({*settings.ladder, settings.states}), settings.states, settings.error, settings.effort)
    heads = bracket_layers(reading.attention, plan, lambda done: progress(BRACKET_SHARE * done, "bracketing the heads"))
    found = _findings(label(name), reading, heads, plan, progress)
    if folder:
        write_findings(found, folder)
    progress(1, "")
    return found


def label(model: str) -> str:
    """A model's name, or the last part of its folder, so that no page holds a path."""
    folder = Path(model).expanduser()
    return Path(os.path.abspath(folder)).name if folder.is_dir() else model


def _free_folder(folder: Path) -> Path:
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise InputError(f"out={folder}: a file is in the way of this folder.")
    Views(folder).require_free(PAGE, *TABLES)
    return folder


def _read(path: Path) -> str:
    from charset_normalizer import from_bytes

    from seqtheory.readers.text import ENCODINGS  # imports pandas

    if not path.is_file():
        raise InputError(f"text={path}: no such file.")
    decoded = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=1.0).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{path.name} is not plain text. Save it as UTF-8.")
    return str(decoded).replace("\r\n", "\n")


def _findings(
    name: str, reading: "Reading", heads: Mapping[int, list[Head]], plan: Plan, progress: Progress
) -> Findings:
    import pandas as pd

    table: Rows = []
    needs: Rows = []
    for layer, own in heads.items():
        for index, head in enumerate(own):
            place = {"layer": layer, "head": index}
            needs.append(place | {"at_least": head.at_least(plan.error), "suffices": head.suffices(plan.error)})
            for states, error in sorted(head.errors.items()):
                table.append(place | {"norm": head.norm, "states": states, "lower": head.bound(states), "error": error})
    layers, replacements = _tried(reading, heads, _ranked(heads, plan.states), progress)
    frames = pd.DataFrame(table), pd.DataFrame(needs).astype("Int64"), pd.DataFrame(layers), pd.DataFrame(replacements)
    return Findings(name, reading.ids.shape[1], plan.error, plan.states, reading.loss, *frames)


def _ranked(heads: Mapping[int, list[Head]], states: int) -> Rows:
    """The layers, by the root mean square of their heads' relative errors, the largest first."""
    rows: Rows = []
    for layer, own in heads.items():
        lower, error = np.sqrt(np.mean([[head.bound(states) ** 2, head.errors[states] ** 2] for head in own], axis=0))
        rows.append({"layer": layer, "lower": lower, "error": error})
    rows.sort(key=lambda row: -row["error"])
    return [{"rank": rank} | row for rank, row in enumerate(rows, 1)]


def _tried(reading: "Reading", heads: Mapping[int, list[Head]], ranked: Rows, progress: Progress) -> tuple[Rows, Rows]:
    """The ranked layers with the effect of replacing each, and the effects along the ranking and against it."""

    @cache
    def effect(*layers: int) -> dict[str, float]:
        share = effect.cache_info().currsize / (3 * len(ranked))
        progress(BRACKET_SHARE + (1 - BRACKET_SHARE) * share, "replacing layers")
        return reading.change({layer: [head.substitute for head in heads[layer]] for layer in layers})._asdict()

    ranking, replacements = [row["layer"] for row in ranked], []
    for order, sequence in {"ranking": ranking[::-1], "reverse": ranking}.items():
        for count in range(1, len(sequence) + 1):
            layers = sorted(sequence[:count])
            row = {"order": order, "replaced": count, "layers": " ".join(map(str, layers))}
            replacements.append(row | effect(*layers))
    return [row | effect(row["layer"]) for row in ranked], replacements
