"""Pages that need no other file. Each kind extends base.html, which brings the style."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from scalejudge.analyzer.report import code, wording
from scalejudge.analyzer.support import phrases


def _read(package: str, name: str) -> str:
    return resources.files(package).joinpath(name).read_text(encoding="utf-8")


def render_page(package: str, template: str, scripts: Sequence[str] = (), **context: Any) -> str:
    """`template` and `scripts` name files of `package`. The page may run those scripts, and load nothing."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: _read(package if name == template else __name__, name)),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["nearby"] = phrases.nearby
    script = "".join(_read(package, name) for name in scripts)
    if scripts:
        script = f'"use strict";\n{script}'
    return environment.get_template(template).render(
        style=Markup(_read(__name__, "style.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        say=wording,
        code=code,
        short=phrases.short,
        counted=phrases.counted,
        some=phrases.some,
        is_made_up=phrases.is_made_up,
        **context,
    )
