"""Reads the files of a load, and sorts them into published formats and other tables."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.files.readers import read_file
from sqlirt.ingest.files.sheet import ReadOptions, Sheet, folded, no_rows
from sqlirt.ingest.files.unpack import File, stem_of, unpack
from sqlirt.ingest.formats import FORMATS
from sqlirt.ingest.formats.layout import Format, Piece

_FILES_THAT_TAKE = {
    "sheet": "a workbook or an R file",
    "encoding": "a text, Stata, SPSS or R file",
    "separator": "a CSV file",
    "header_rows": "a CSV file or a workbook",
    "subjects_in_columns": "a plain table",
}


@dataclass
class Contents:
    published: dict[Format, list[Piece]] = field(default_factory=dict)
    others: list[Sheet] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unneeded: list[str] = field(default_factory=list)
    options_taken: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, paths: Iterable[Path], options: ReadOptions) -> "Contents":
        contents, extras = cls(), []
        for path in paths:
            extras += contents._read_path(path, options)
        for file in extras:
            if contents._is_beside_its_format(file):
                contents.unneeded.append(file.label)
            elif sheet := contents._read_file(file, options):
                contents.others.append(sheet)
        if names := sorted({Path(label).name for label in contents.unneeded}):
            contents.notes.append(f"Not needed, and left out: {listed(names, 30)}.")
        for kind, pieces in list(contents.published.items()):
            if kind.without_empty:
                contents.published[kind], notes = kind.without_empty(pieces)
                contents.notes += notes
        contents.published = {kind: found for kind, found in contents.published.items() if found}
        if idle := sorted(options.given - contents.options_taken):
            raise SqlirtError(
                f"What is loaded is not {_FILES_THAT_TAKE[idle[0]]}. Leave out {idle[0]}."
            )
        return contents

    def _read_path(self, path: Path, options: ReadOptions) -> list[File]:
        """Returns, unread, the files that are named like a publisher's extras."""
        extras, unknown = [], []
        n_files, is_packed = 0, False
        for file in unpack(path):
            n_files, is_packed = n_files + 1, file.is_packed
            if any(_is_extra(file, kind) for kind in FORMATS):
                extras.append(file)
            elif sheet := self._read_file(file, options):
                unknown.append(sheet)
        if not n_files:
            self.notes.append(f"{path} holds no data, and was left out.")
        elif is_packed and n_files > len(extras) + len(unknown):
            # A publisher's archive holds more than votes.
            self.unneeded += [sheet.label for sheet in unknown]
        else:
            self.others += unknown
        return extras

    def _read_file(self, file: File, options: ReadOptions) -> Sheet | None:
        """Returns the table, unless it is of a published format."""
        sheet, taken = read_file(file, options)
        self.notes += sheet.notes
        self.options_taken |= taken
        for kind in FORMATS:
            if pieces := _pieces(kind, sheet, options):
                if sheet.frame.is_empty() and not kind.without_empty:
                    raise no_rows(file.label)
                self.published.setdefault(kind, []).extend(pieces)
                return None
        return sheet

    def _is_beside_its_format(self, file: File) -> bool:
        return any(
            _is_extra(file, kind) and Path(piece.label).parent == Path(file.label).parent
            for kind, pieces in self.published.items()
            for piece in pieces
        )


def _pieces(kind: Format, sheet: Sheet, options: ReadOptions) -> list[Piece]:
    """People recode a published file and keep its columns. With a mapping, that is any table."""
    try:
        return kind.recognise(sheet)
    except SqlirtError as error:
        wanted = set(map(folded, options.wanted))
        if wanted and wanted <= set(map(folded, sheet.frame.columns)):
            return []
        raise SqlirtError(
            f"{error} If it is a table of your own that only has the columns of {kind.name} files, "
            "give its --subject, --item, --response and codes."
        ) from error


def _is_extra(file: File, kind: Format) -> bool:
    return stem_of(file.label).lower().endswith(kind.extras)
