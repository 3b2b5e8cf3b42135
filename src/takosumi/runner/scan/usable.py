"""The files of a module package that its called modules can use."""

import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from takosumi.runner.tree import configuration_files, is_configuration

_LICENCE = re.compile(r"(LICEN[CS]E|NOTICE|COPYING)\b", re.IGNORECASE)
_FOR_PEOPLE = re.compile(
    r"(^|/)(\.[^/]*|examples?|tests?|docs?)(/|$)|\.(md|png|jpe?g|gif|svg|webp|drawio|pdf|(tf|tofu)test\.(hcl|json))$",
    re.IGNORECASE,
)
_WHOLE_FOLDER = re.compile(r"path\.module(?!\}/[\w.])")
_NAMED = re.compile(r"""(?:path\.module\}/|")([\w.@+ -]+(?:/[\w.@+ -]*)*)(["$]?)""")
_PROSE = re.compile(r"^\s*(#|//|description\s*=|source\s*=\s*\"\.).*", re.MULTILINE)


def _is_within(path: str, folder: str) -> bool:
    return folder in (".", path) or path.startswith(f"{folder}/")


def _places(package: Path, module: str) -> Iterable[str]:
    """Those that its code seems to name. Where a path is computed, the folder that is certain."""
    names = configuration_files(
        path.name for path in (package / module).iterdir() if path.is_file()
    )
    text = _PROSE.sub(
        "", "\n".join((package / module / n).read_text("utf-8", "replace") for n in names)
    )
    yield from [module] if _WHOLE_FOLDER.search(text) else []
    for found in _NAMED.finditer(text):
        named = posixpath.dirname(found[1]) if found[2] == "$" else found[1]
        is_anchored = not found[0].startswith('"')
        if is_anchored or (named.strip("./") and re.search(r"[./]", found[1])):
            yield posixpath.normpath(posixpath.join(module, named))


def usable(package: Path, modules: set[str]) -> set[str]:
    """`modules` are the folders that are called. All paths count from the package's top."""
    walk = ((Path(at), [*files, *folders]) for at, folders, files in os.walk(package))
    paths = (at / name for at, names in walk for name in names)
    names = [p.relative_to(package).as_posix() for p in paths if p.is_symlink() or p.is_file()]
    folders = {
        posixpath.dirname(n) or "." for n in names if is_configuration(posixpath.basename(n))
    }
    places = {place for module in modules for place in _places(package, module)}

    def is_own(name: str) -> bool:
        owner = max(
            (f for f in folders if _is_within(name, f)),
            key=lambda f: (f != ".", len(f)),
            default=None,
        )
        return owner in modules and not _FOR_PEOPLE.search(posixpath.relpath(name, owner))

    kept = {name for name in names if _LICENCE.match(name) or is_own(name)}
    while True:
        kept |= {name for name in names if any(_is_within(name, place) for place in places)}
        kept |= {name for name in names if any(_is_within(place, name) for place in places)}
        links = (name for name in kept if (package / name).is_symlink())
        ends = {posixpath.normpath(f"{n}/../{(package / n).readlink()}") for n in links}
        if ends <= places:
            return kept
        places |= ends
