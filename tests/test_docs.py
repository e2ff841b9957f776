"""The manual's commands and programs run, page by page, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from seqtheory.engine import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FIRST_PAGES = ("README.md", "api.md", "plugins.md")  # The rest are slow: each command imports torch anew.
RELEASES = ["57e378d"]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=() if page.name in FIRST_PAGES else pytest.mark.slow)
        for page in PAGES
        if BLOCK.search(page.read_text())
    ],
)
def test_the_code_runs(page, tmp_path):
    run_blocks(page.read_text(), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_the_code_of_a_released_manual_still_runs(release, tmp_path):
    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True).stdout

    names = [name for name in git("ls-tree", "--name-only", release, "README.md", "docs/").split() if ".md" in name]
    if not names:
        pytest.skip("needs the repository's history")
    for name in names:
        released = git("show", f"{release}:{name}")
        if not (ROOT / name).exists() or BLOCK.findall(released) != BLOCK.findall((ROOT / name).read_text()):
            (tmp_path / name).mkdir(parents=True)
            run_blocks(released, tmp_path / name)


def run_blocks(page, tmp_path):
    steps = [
        f"subprocess.run(['bash', '-ec', {code!r}], check=True)" if language == "sh" else code
        for language, code in BLOCK.findall(page)
    ]
    (tmp_path / "page.py").write_text("\n".join(["import subprocess", *steps]))
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    run = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]+\.(?:md|png))(?:#([\w-]+))?\)", page.read_text()):
        assert (page.parent / file).exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / file).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], anchor


def test_every_bound_and_experiment_is_in_the_manual():
    theorems, gallery = ((ROOT / "docs" / name).read_text() for name in ("theorems.md", "gallery.md"))
    for entry in registry.entries("bound").values():
        assert entry.value.source in theorems
    for name, entry in registry.entries("experiment").items():
        assert f"experiment={name} " in gallery or entry.origin != registry.BUILT_IN
