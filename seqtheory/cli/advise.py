"""`seqtheory advise FILE key=value ...`."""

import argparse
import re
from pathlib import Path
from typing import Any

from seqtheory.advice.advise import JSON, PAGE, advise
from seqtheory.cli.terminal import say, share_bar
from seqtheory.core.errors import InputError, unknown

KEYS = {
    "inputs": "columns by name or by number from 0, as in 'inputs=[0,valve]'; 'inputs=[]' forecasts the outputs",
    "outputs": "likewise",
    "time": "the column to check for even steps (default: look for one); false to trust the rows",
    "dt": "the time between rows, where no column gives it",
    "experiment": "a column whose value changes where a separate experiment starts",
    "sheet": "a workbook's sheet, by name or number",
    "test_from": "the first test row, from 0 (default: the last fifth tests)",
    "test_rows": "the test rows, as START:STOP",
    "test_inputs": "the input columns of a separate test experiment",
    "test_outputs": "its output columns",
    "test_path": "a file that holds the test experiment",
    "test_sheet": "a sheet that does",
    "train_rows": "START:STOP (default: all that do not test)",
    "validation_rows": "START:STOP (default: the last fifth of the training rows)",
    "warmup": "rows that are not scored after a start from rest (default: 50, or a tenth of a short run)",
    "ahead": "how many rows ahead to forecast a lone series (default: 1)",
    "effort": "fast, standard (default) or tight, which also trains a GRU, an LSTM and a TCN",
    "fit": "false stops after the diagnosis",
    "force": "true redoes the trials that the folder holds",
    "out": "the results folder (default: runs/advice_FILE)",
}
_PATHS = ("out", "test_path")


def main(arguments: list[str]) -> int:
    """Print the advice on a file, and write its folder."""
    parser = argparse.ArgumentParser(
        "seqtheory advise",
        description="Measure the memory in your inputs and outputs, and recommend an architecture and a size.",
        epilog="keys:\n" + "\n".join(f"  {key:<16} {text}" for key, text in KEYS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("file", type=Path, help="csv, tsv, whitespace text, xlsx, npy, npz or mat")
    parser.add_argument("settings", nargs="*", default=[], metavar="key=value")
    parsed = parser.parse_args(arguments)
    settings = dict(map(setting, parsed.settings))
    out = Path(settings.pop("out", None) or f"runs/advice_{parsed.file.stem}").expanduser()
    for key in ("fit", "force"):
        if not isinstance(settings.get(key, True), bool):
            raise unknown(f"value of {key}:", settings[key], ["true", "false"])
    with share_bar("advise") as progress:
        advice = advise(parsed.file, out=out, progress=progress, **settings)
    say(f"{advice}\n\nPage:   {out / PAGE}\nAdvice: {out / JSON}")
    if advice.recommended:
        say(f"Model:  seqtheory.load({str(out)!r}).model({advice.recommended.trial!r})")
        say(f"Use it: seqtheory predict {out} FILE, or seqtheory export {out} --to FILE")
    return 0


def setting(word: str) -> tuple[str, Any]:
    """A key and its value. Columns' names may hold blanks and brackets, which Hydra's grammar would refuse."""
    key, equals, text = word.partition("=")
    if not equals:
        raise InputError(f"Expected key=value after the file, not {word!r}. See `seqtheory advise --help`.")
    if key not in KEYS:
        raise unknown("key", key, KEYS)
    if key in _PATHS:
        return key, text
    if text.startswith("[") and text.endswith("]"):
        return key, [_scalar(item) for item in re.findall(r"""\s*("[^"]*"|'[^']*'|[^,\s][^,]*)""", text[1:-1])]
    return key, _scalar(text)


def _scalar(text: str) -> bool | int | str:
    text = text.strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return int(text) if re.fullmatch(r"-?\d+", text) else text.strip("'\"")
