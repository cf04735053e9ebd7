"""MkDocs' hook: fills in the reference, and brings in what pages link to outside docs/."""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from scripts.manual_reference import ROOT, expanded

DOCS = ROOT / "docs"
LINK = re.compile(r"(?<=\]\()[^)#:\s]+(?=[)#])")
#: A browser opens or saves these. Any other file becomes a page.
COPIED = {".png", ".pdf", ".html", ".csv", ".jsonl", ".npz"}
UNSEARCHED = "---\nsearch:\n  exclude: true\n---\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    paths = [DOCS / file.src_uri for file in files.documentation_pages()]
    for path in paths:  # grows with each new target of a link
        uri = _uri(path)
        if earlier := files.get_file_from_path(uri):
            files.remove(earlier)
        if path.suffix in COPIED:
            files.append(File.generated(config, uri, abs_src_path=str(path)))
        else:
            files.append(File.generated(config, uri, content=_relinked(path, paths)))
    return files


def _uri(path: Path) -> str:
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    name = f"repository/{path.relative_to(ROOT).as_posix()}"
    return name if path.suffix in COPIED else f"{name}.md"


def _page(path: Path) -> str:
    if path.is_relative_to(DOCS):
        return expanded(path.read_text(encoding="utf-8"))
    title = f"{UNSEARCHED}# `{path.relative_to(ROOT).as_posix()}`\n\n"
    if path.is_dir():
        names = sorted(inner.name for inner in path.glob("[!._]*"))
        return title + "\n".join(f"- [{name}]({path.name}/{name})" for name in names)
    text = path.read_text(encoding="utf-8")
    return (
        UNSEARCHED + text if path.suffix == ".md" else f"{title}````{path.suffix[1:]}\n{text}````"
    )


def _relinked(path: Path, paths: list[Path]) -> str:
    """The page, with links to where their targets are on the site. It adds those to `paths`."""

    def moved(link: re.Match[str]) -> str:
        target = (path.parent / link[0]).resolve()
        if not (target.exists() and target.is_relative_to(ROOT)):
            return link[0]  # for MkDocs to report
        if target not in paths:
            paths.append(target)
        return Path(os.path.relpath(_uri(target), Path(_uri(path)).parent)).as_posix()

    is_source = path.is_file() and path.suffix != ".md"
    return _page(path) if is_source else LINK.sub(moved, _page(path))
