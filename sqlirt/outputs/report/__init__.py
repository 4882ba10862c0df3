"""One self-contained page about a version. Charts are drawn ahead of time, as SVG."""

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
from sqlirt.outputs.report.directory import check_size
from sqlirt.outputs.report.sections import Sections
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
    library("vl_convert")
    templates = library("jinja2").Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    target = files.checked_target(path, (".html", ".htm"), version.database)

    source = Source(version)
    with version.database.read() as session:
        db = Schema(session)
        if individuals and history.settings(db, version.model).get("individuals") is False:
            raise SqlirtError(
                f"The model {version.model!r} is set to keep its individuals in the store. "
                "Leave them out of the report, or change that with `sqlirt configure`."
            )
        if individuals is None:
            individuals = shows_individuals(db, version.record)
        if history.is_reduced(db, version.record):
            source.has_votes = False
    if individuals:
        check_size(source)
    else:
        source.fewest = FEWEST_IN_A_GROUP
    # A version never changes, so each query opens the file anew, and a refresh can write between.
    sections = Sections(source, individuals).all()
    style, script = _asset("page.css"), _asset("page.js")
    page = templates.from_string(_asset("page.html")).render(
        record=source.record,
        title=title or source.record.model,
        credit=credit,
        standfirst=words.standfirst(source),
        warning=words.warning(source.record, version.published),
        sections=sections,
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'",
    )
    files.write(target, page.encode(errors="replace"))
    return target


def _asset(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
