"""The manual's examples run, its links lead somewhere, and it names all that is public."""

import re
import runpy
import shutil
from pathlib import Path
from types import ModuleType

import pytest

import clstream as cs
from clstream.config.document import Document
from clstream.config.models import validate
from clstream.config.syntax import parse
from clstream.config.variables import Variables
from clstream.options import Options

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
TUTORIALS = [page for page in PAGES if page.parent.name == "tutorials"]
FENCE = re.compile(r"^```(\w*)[^\n]*\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    """Each block after as many empty lines as precede it, so that errors give the page's lines."""
    text = page.read_text(encoding="utf-8")
    found = (block for block in FENCE.finditer(text) if block[1] == language)
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in found]


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def pages_with(language):
    pages = (page for page in PAGES if page not in TUTORIALS)
    return [pytest.param(page, id=page.name) for page in pages if blocks(page, language)]


@pytest.fixture(scope="module")
def example_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    runpy.run_path(shutil.copy(ROOT / "examples/make_data.py", folder), run_name="__main__")
    return folder / "data"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_blocks_run_from_top_to_bottom(page, folder, example_data):
    shutil.copytree(example_data, folder / "examples/data")
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), names)


@pytest.mark.parametrize("page", pages_with("yaml"))
def test_whole_configs_run_on_the_example_data_and_parts_are_valid(page, folder, example_data):
    for place in (folder, folder / "examples/data"):
        shutil.copytree(example_data, place, dirs_exist_ok=True)
    path = folder / page.with_suffix(".yaml").name
    for block in blocks(page, "yaml"):
        path.write_text(block, encoding="utf-8")
        config = validate(Document(path))
        assert all(map(parse, config.steps.values()))
        if config.inputs and config.outputs:
            values = cs.run(path, overwrite=True).values
            for name, output in config.outputs.items():
                location = Variables(Document(path)).output(name, output.path)
                assert name in values or cs.open(location).size


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_a_tutorial_prints_what_it_shows_and_makes_its_pictures(page, folder, example_data):
    shutil.copytree(example_data, folder / "examples/data")
    shutil.copytree(ROOT / "configs", folder / "configs")
    runpy.run_path(ROOT / "website/tutorials.py")["follow"](page)
    shown = re.findall(r"\]\(\.\./pictures/(.*)\)", prose(page))
    assert sorted(shown) == sorted(path.name for path in folder.glob("*.png"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+://)([^)]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_public_names_are_those_documented():
    public = {n for n, x in vars(cs).items() if n[0] != "_" and not isinstance(x, ModuleType)}
    public |= {module.__name__.removeprefix("clstream.") for module in (cs.ndimage, cs.fft)}
    assert sorted(public) == sorted(cs.__all__)
    listed = set(re.findall(r"^\| `cs\.(\w+)", prose(ROOT / "docs/python.md"), re.MULTILINE))
    assert public == listed | documented_vocabulary()
    used = {n for page in PAGES for n in re.findall(r"\bcs\.(\w+)", page.read_text("utf-8"))}
    assert used <= public


def documented_vocabulary():
    """The functions that docs/operations.md introduces: in a run of names, or in a table."""
    text = prose(ROOT / "docs/operations.md")
    runs = re.findall(r"\n\n`([\w\s]+)`\n\n", text)
    signatures = re.findall(r"^\| `(\w+)\([^`]*` \|[^|]*\|$", text, re.MULTILINE)
    kinds = re.findall(r"^\|[^`|]*\| (`[^|]*) \|[^|]*\|$", text, re.MULTILINE)
    return {*" ".join(runs).split(), *signatures, *re.findall(r"`(\w+)", " ".join(kinds))}


def test_the_options_and_the_keys_of_plans_and_reports_are_documented():
    options = prose(ROOT / "docs/configs.md").partition("## Options")[2].partition("\n## ")[0]
    assert re.findall(r"^\| `(\w+)`", options, re.MULTILINE) == list(Options.model_fields)
    documented = set(re.findall(r"`(\w+)`", prose(ROOT / "docs/commands.md")))
    assert {*cs.Report.__dataclass_fields__, *cs.asarray([1]).plan().as_dict()} <= documented
