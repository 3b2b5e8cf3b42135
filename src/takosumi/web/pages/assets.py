"""Where templates, static files and translations lie: beside the code that uses them."""

from pathlib import Path

_PAGES = Path(__file__).parent
_DASHBOARD = _PAGES.with_name("dashboard")
TEMPLATES, DASHBOARD_TEMPLATES = _PAGES / "templates", _DASHBOARD / "templates"


def find(pattern: str) -> list[Path]:
    return [path for folder in (_PAGES, _DASHBOARD) for path in sorted(folder.glob(pattern))]


STATIC = {path.name: path for path in find("static/*")}
