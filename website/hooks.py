"""MkDocs calls these hooks. They add the pages that are not files in docs/."""

import re
from pathlib import Path

import offered
import reference
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
LANGUAGES = {".yaml": "yaml", ".cl": "c", ".py": "python"}
FILLED_IN = {"<!-- the functions -->": reference.index, "<!-- the tables -->": offered.tables}


def on_files(files, config):
    pages = {"index.md": (ROOT / "README.md").read_text(encoding="utf-8")}
    pages |= reference.pages() | listings("configs") | listings("examples")
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown, page, **_):
    for mark, make in FILLED_IN.items():
        if mark in markdown:
            markdown = markdown.replace(mark, make())
    source = page.file.src_uri
    if source.startswith(("configs/", "examples/", "reference/")):
        return markdown
    folder = ROOT if source == "index.md" else (ROOT / "docs" / source).parent
    to_top = "../" * source.count("/")
    return re.sub(
        r"(?<=\]\()(?!\w+://)[^)#]+", lambda link: to_top + in_site(folder / link[0]), markdown
    )


def in_site(target):
    """Return where a file or folder of the repository is in the site."""
    path = target.resolve().relative_to(ROOT.resolve())
    if path.parts[0] == "docs":
        return path.relative_to("docs").as_posix()
    if path.name == "README.md":
        return "index.md"
    return path.as_posix() + ("/index.md" if target.is_dir() else ".md")


def listings(folder):
    """Return a page for each source file of a folder, and one that lists them."""
    paths = sorted(path for path in (ROOT / folder).iterdir() if path.suffix in LANGUAGES)
    pages = {
        f"{folder}/{path.name}.md": f"# {folder}/{path.name}\n\n"
        f"```{LANGUAGES[path.suffix]}\n{path.read_text(encoding='utf-8')}```\n"
        for path in paths
    }
    links = "".join(f"- [{path.name}]({path.name}.md)\n" for path in paths)
    return pages | {f"{folder}/index.md": f"# {folder}/\n\n{links}"}
