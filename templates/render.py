"""One Jinja environment for the bundled templates and for users' replacements."""

import shlex
from pathlib import Path
from typing import Any

import jinja2

from ..science.errors import ProbworksError

FOLDER = Path(__file__).parent

_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(FOLDER),
    undefined=jinja2.StrictUndefined,
    autoescape=jinja2.select_autoescape(["html.j2", "xml.j2"], default_for_string=False),
    keep_trailing_newline=True,
)
_environment.filters["shell"] = lambda value: shlex.quote(str(value))


def render(name: str, /, **values: Any) -> str:
    """Fill a bundled template. In `*.html.j2` and `*.xml.j2` values are escaped."""
    return _environment.get_template(name).render(values)


def render_file(path: Path, /, **values: Any) -> str:
    """Fill a user's template. The filter `shell` quotes a value as one shell word."""
    try:
        beside_it = _environment.overlay(loader=jinja2.FileSystemLoader(path.parent))
        return beside_it.from_string(path.read_text(encoding="utf-8")).render(values)
    except (OSError, UnicodeError, jinja2.TemplateError) as error:
        raise ProbworksError(f"Cannot use the template {path}: {error}") from None
