"""The golden cases. Each is small and well conditioned, so that its numbers are the same on another machine.

A case's name is its identity: one whose arguments change needs a new name. After any change, run scripts/golden.
Each module here holds the `GROUPS` of one subject: by a group's name, its cases by theirs.
"""

import importlib
import pkgutil

_MODULES = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
CASES = {
    f"{group}/{name}": case
    for module in _MODULES
    for group, cases in getattr(module, "GROUPS", {}).items()
    for name, case in cases.items()
}
