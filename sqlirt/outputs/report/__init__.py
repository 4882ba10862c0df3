"""One self-contained page about a version. All of it reads without JavaScript."""

import base64
import hashlib
import os
from importlib import resources
from pathlib import Path

from sqlirt.database import history
from sqlirt.database.privacy import FEWEST_IN_A_GROUP, shows_individuals
from sqlirt.database.schema import Schema
from sqlirt.errors import SqlirtError
from sqlirt.outputs.plots import files
from sqlirt.outputs.plots.extra import library
from sqlirt.outputs.plots.source import Fitted, Source
from sqlirt.outputs.report import words
from sqlirt.outputs.report.drawing import drawn
from sqlirt.outputs.report.listings import check_size
from sqlirt.outputs.report.sections import filled
from sqlirt.spec.values import one_of


def write_report(
    version: Fitted,
    path: str | os.PathLike[str],
    *,
    individuals: bool | None = None,
    title: str | None = None,
    credit: str | None = None,
) -> Path:
    one_of("individuals", individuals, (None, False, True))
    templates = library("jinja2").Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    with version.database.kept_open():
        target = files.checked_target(path, (".html", ".htm"), version.database)
        source = Source(
            version, 1 if _shows_individuals(version, individuals) else FEWEST_IN_A_GROUP
        )
        if source.individuals:
            check_size(source)
        sections, standfirst = filled(source), words.standfirst(source)
        warning = words.warning(source.record, version.published)
    style, script = _asset("page.css"), _asset("page.js")
    page = templates.from_string(_asset("page.html")).render(
        record=source.record,
        title=title or source.record.model,
        credit=credit,
        standfirst=standfirst,
        warning=warning,
        drawn=drawn,
        sections=sections,
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'",
    )
    files.write(target, page.encode(errors="replace"))
    return target


def _shows_individuals(version: Fitted, asked: bool | None) -> bool:
    with version.database.read() as session:
        db = Schema(session)
        if asked and history.settings(db, version.model).get("individuals") is False:
            raise SqlirtError(
                f"The model {version.model!r} is set to keep its individuals in the store. "
                "Leave them out of the report, or change that with `sqlirt configure`."
            )
        return shows_individuals(db, version.record) if asked is None else asked


def _asset(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
