"""`seqtheory check`: run the contracts."""

import argparse

from seqtheory.cli import terminal
from seqtheory.contracts.run import subjects, violations


def main(arguments: list[str]) -> int:
    """Check components, at their defaults or examples, against the laws that the brackets rely on."""
    parser = argparse.ArgumentParser("seqtheory check", description=main.__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a component or a plugin; default: everything")
    components = [component for name in parser.parse_args(arguments).names or [None] for component in subjects(name)]
    broken = 0
    for component in components:
        count, found = violations(component)
        broken += bool(found)
        terminal.say(
            f"{'FAILED' if found else 'ok':6} {component.kind} {component.name}: {count - len(found)} of {count}"
        )
        for contract, message in found:
            terminal.say(f"         {contract}: {message}")
    terminal.say(f"{len(components) - broken} of {len(components)} components keep their contracts.")
    return int(bool(broken))
