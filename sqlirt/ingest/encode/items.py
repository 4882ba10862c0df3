"""Reads response codes as levels, and decides which items are kept."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.encode.chronology import Terms
from sqlirt.ingest.encode.columns import find, is_pattern, matches
from sqlirt.ingest.encode.dropped import Dropped
from sqlirt.ingest.encode.encoding import Column, Counts, Indices, Mask, Side, sum_by
from sqlirt.ingest.encode.keys import number_keys, rank_where, spell, take
from sqlirt.ingest.encode.labels import label_texts, one_each, value_labels
from sqlirt.limits import MAX_ITEMS
from sqlirt.spec import Votes
from sqlirt.spec.votes import code_text

MISSING = 255
_UNKNOWN = 254
_MOST_CODES = 10_000
# So few voters often agree by chance, and dropping their item would select on the outcome.
_FEW_VOTES = 30

Coding = list[list[str]]


@dataclass(frozen=True)
class Choices:
    """The distinct (item, term, level) among the answers, in that order."""

    of_answer: Indices  # -1 for an answer whose votes are not needed
    item: Indices
    term: Indices
    value: NDArray[np.uint8]  # MISSING only with `latest`, where it can replace an earlier vote
    amounts: Counts | None = None  # where responses are counts, which also tell choices apart


class Items:
    """All the items that were read, kept or not."""

    def __init__(
        self, answers: Side, term_of: Indices, terms: Terms, votes: Votes, needs_term: bool
    ) -> None:
        assert answers.response is not None
        self._answers, self._term_of, self._terms, self._votes = answers, term_of, terms, votes
        self._item_of, self.keys = number_keys([key.values for key in answers.keys])
        if len(self.keys) > MAX_ITEMS:
            raise SqlirtError(
                f"There are {len(self.keys):,} items, and the limit is {MAX_ITEMS:,}. "
                "Check that item names the right columns, or fit a part with where."
            )
        self._codings, self._coding_of = _assign_codings(self.keys, votes)
        self._code_of, self._codes = _number_codes(answers.response)
        self._drop_reasons = self._reasons_to_drop()
        self._is_unwanted = self._drop_reasons.is_not_null().to_numpy()
        self._has_item = ~np.append(self._is_unwanted, True)[self._item_of]
        self._is_placed = self._has_item & ((term_of > 0) | (not needs_term))
        self._values = self._read_levels()
        self.choices = self._number_choices()
        observed = self._is_placed & (self._values != MISSING)
        self.n_observed = int(answers.counts[observed].sum())

    def account_for_unusable(self, dropped: Dropped) -> None:
        counts = self._answers.counts
        dropped.count("no item", counts[self._item_of < 0].sum())
        dropped.count("no term", counts[~self._is_placed & self._has_item].sum())
        if len(unwanted := np.flatnonzero(self._is_unwanted)):
            n_votes = sum_by(self._item_of, counts, len(self.keys))[unwanted]
            dropped.name(
                take(self._drop_reasons, unwanted), n_votes, item=take(self.keys, unwanted)
            )
        is_missing = self._is_placed & (self._values == MISSING)
        by_code = sum_by(np.where(is_missing, self._code_of, -1), counts, len(self._codes))
        for code, n_votes in zip(self._codes, by_code, strict=True):
            dropped.count(f"missing code {code}" if code else "no response", n_votes)

    def keyless_votes(self) -> dict[str, int]:
        """The votes that have a response, but no item or no term."""
        counts = np.where(self._values == MISSING, 0, self._answers.counts)
        lacking = {"item": self._item_of < 0, "term": self._has_item & ~self._is_placed}
        return {key: int(counts[lacks].sum()) for key, lacks in lacking.items()}

    def keep(
        self,
        counts: Counts,
        keep_unanimous: bool | None,
        neighbours: Callable[[Mask], Mask],
        dropped: Dropped,
    ) -> tuple[pl.DataFrame, Indices]:
        """Given each choice's votes: the kept items, and each choice's place among them or -1.

        `neighbours` gives the choices that share a subject with any of those marked.
        """
        choices, n_items = self.choices, len(self.keys)
        is_cast = (counts > 0) & (choices.value != MISSING)
        item = choices.item[is_cast]
        n_votes = sum_by(item, counts[is_cast], n_items)
        is_split = _varies(choices.value[is_cast], item, n_items)
        last_term = np.zeros(n_items, np.int32)
        np.maximum.at(last_term, item, choices.term[is_cast])
        term = np.where(_varies(choices.term[is_cast], item, n_items), 0, last_term)

        most_unanimous = {None: _FEW_VOTES, False: 0, True: np.inf}[keep_unanimous]
        is_kept = is_split | ((n_votes > 0) & (n_votes <= most_unanimous))
        if not keep_unanimous and (is_kept & ~is_split).any():
            # An item whose voters cast no dividing vote is cut off from the scale. In Polis, that
            # is a comment on which only its author voted, before leaving.
            is_reached = neighbours(is_cast & is_split[choices.item]) & is_cast
            is_kept &= np.bincount(choices.item[is_reached], minlength=n_items) > 0
        for reason, which in (("unanimous", n_votes > 0), ("item without votes", n_votes == 0)):
            if len(gone := np.flatnonzero(which & ~is_kept & ~self._is_unwanted)):
                texts = take(self._terms.texts, term[gone])
                dropped.name(reason, n_votes[gone], item=take(self.keys, gone), term=texts)

        kept = np.flatnonzero(is_kept)
        place = np.full(n_items, -1, np.int32)
        place[kept] = np.arange(len(kept))
        coding = self._coding_of[kept]
        columns = {
            "item": take(self.keys, kept),
            "term": take(self._terms.texts, term[kept]),
            "n_levels": np.array([len(levels) for levels in self._codings], np.int32)[coding],
            "n_votes": n_votes[kept],
            "codes": _codes_column(self._codings, coding),
        }
        if self._answers.labels and len(kept):
            columns["attributes"] = self._attributes(place, last_term, kept)
        return pl.DataFrame(columns), np.where(is_cast, place[choices.item], np.int32(-1))

    def _attributes(self, place: Indices, last_term: Indices, kept: Counts) -> pl.Series:
        """An item that recurs has the attributes of its latest term."""
        is_latest = (self._item_of >= 0) & (self._term_of == last_term[self._item_of])
        owners = np.where(is_latest, place[self._item_of], -1)
        texts = value_labels(self._answers.labels, self._votes)
        attributes = {
            label: one_each(
                label_texts(column, texts.get(label)),
                self._answers.counts,
                owners,
                len(kept),
                lambda owner: f"item {self.keys[int(kept[owner])]!r}",
                "Keep one value for each item, or give item a wider key.",
            )
            for label, column in self._answers.labels.items()
        }
        return pl.DataFrame(attributes).to_struct()

    def _reasons_to_drop(self) -> pl.Series:
        """Null for an item that stays. A true gives the column's name as the reason."""
        if self._answers.drop_reason is None:
            return pl.Series([None], dtype=pl.String).new_from_index(0, len(self.keys))
        name, values = self._answers.drop_reason
        flags = {"true": name, "1": name, "false": None, "0": None}
        return one_each(
            Column(name, spell(values).replace(flags)),
            self._answers.counts,
            self._item_of,
            len(self.keys),
            lambda item: f"item {self.keys[item]!r}",
            "Keep one reason for each item.",
        )

    def _is_user_missing(self) -> Mask:
        assert self._answers.response
        declared, n_codes = self._votes.user_missing or {}, len(self._codes)
        place = {code: index for index, code in enumerate(self._codes)}

        def places(column: str) -> list[int]:
            codes = map(code_text, declared[key]) if (key := find(column, declared)) else ()
            return [place[code] for code in codes if code in place]

        if not self._votes.wide:
            return np.isin(self._code_of, places(self._answers.response.name))
        pairs = [
            item * n_codes + code for item, key in enumerate(self.keys) for code in places(key)
        ]
        return np.isin(self._item_of.astype(np.int64) * n_codes + self._code_of, pairs)

    def _read_levels(self) -> NDArray[np.uint8]:
        place = {code: index for index, code in enumerate(self._codes)}
        table = np.full((len(self._codings), len(place) + 1), _UNKNOWN, np.uint8)
        for index, coding in enumerate(self._codings):
            for level, codes in (*enumerate(coding), (MISSING, ["", *self._votes.missing_codes])):
                table[index, [place.get(code, -1) for code in codes]] = level
        values = table[np.pad(self._coding_of, (0, 1))[self._item_of], self._code_of]
        if self._votes.user_missing:
            values[(values == _UNKNOWN) & self._is_user_missing()] = MISSING
        if (is_unknown := self._is_placed & (values == _UNKNOWN)).any():
            raise self._unknown_codes(is_unknown)
        return values

    def _unknown_codes(self, is_unknown: Mask) -> SqlirtError:
        counts = sum_by(self._code_of[is_unknown], self._answers.counts[is_unknown], _MOST_CODES)
        commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        shown = ", ".join(f"{self._codes[c]!r} ({counts[c]:,} votes)" for c in commonest[:12])
        rest = f" and {len(commonest) - 12:,} more" if len(commonest) > 12 else ""
        items = take(self.keys, np.unique(self._item_of[is_unknown]))
        votes = self._votes
        plain = "" if votes.yes or votes.levels else " Only 0/1 and words like yes/no need none."
        if votes.wide and len(items) < len(self.keys):
            plain += " A column that is no item goes in name, party or attributes, or out of wide."
        if any("," in self._codes[code] for code in commonest):
            plain += """ In a flag, give a code with a comma as JSON: --yes '["Yes, Sir"]'."""
        return SqlirtError(
            f"Unknown response codes: {shown}{rest}, on item(s) {listed(items, 3)}. "
            f"List each code in yes, no, missing or levels.{plain}"
        )

    def _number_choices(self) -> Choices:
        is_needed = self._is_placed & ((self._values != MISSING) | bool(self._votes.latest))
        cell = self._item_of.astype(np.int64) * len(self._terms) + self._term_of
        of_answer, first = rank_where(cell * 256 + self._values, is_needed)
        return Choices(of_answer, self._item_of[first], self._term_of[first], self._values[first])


def _codes_column(codings: list[Coding], coding_of: Indices) -> pl.Series:
    distinct = pl.Series(codings, dtype=pl.List(pl.List(pl.String)))
    # One value repeated takes no memory for each item.
    return (
        take(distinct, coding_of) if coding_of.any() else distinct.new_from_index(0, len(coding_of))
    )


def _varies(values: NDArray[np.integer], item: Indices, n_items: int) -> Mask:
    """Whether an item has several values. Its entries are adjacent."""
    varies = np.zeros(n_items, bool)
    varies[item[1:][(item[1:] == item[:-1]) & (values[1:] != values[:-1])]] = True
    return varies


def _number_codes(response: Column) -> tuple[Indices, list[str]]:
    """Each response's place among the distinct codes. The first code, "", stands for null."""
    numbers, texts = number_keys([response.values])
    if len(texts) >= _MOST_CODES:
        raise SqlirtError(
            f"The response column {response.name!r} has {len(texts):,} different values, such as "
            f"{listed(texts[:3])}. Name a column of codes, or bin the values in a SELECT."
        )
    spelt = ["", *map(code_text, texts)]
    place = {code: index for index, code in enumerate(sorted(set(spelt)))}
    return np.array([place[code] for code in spelt], np.int32)[numbers + 1], list(place)


def _assign_codings(keys: pl.Series, votes: Votes) -> tuple[list[Coding], Indices]:
    """An item's own entry in `levels` counts before a pattern, and the first pattern that fits."""
    codings = [votes.common_coding]
    coding_of = np.zeros(len(keys), np.int32)
    if not (entries := votes.item_codings):
        return codings, coding_of
    place = {key: index for index, key in enumerate(keys)}
    known: dict[str, int] = {}
    # Later entries overwrite earlier ones, so the one that counts first is applied last.
    for entry in sorted(entries, key=lambda entry: entry not in place)[::-1]:
        if entry in place:
            named = [place[entry]]
        elif is_pattern(entry):
            named = [index for key, index in place.items() if matches(key, entry)]
        else:
            # A slice may lack the item. A misspelt item shows as unknown codes.
            continue
        coding_of[named] = known.setdefault(repr(entries[entry]), len(codings))
        if len(known) == len(codings):
            codings.append(entries[entry])
    if not coding_of.any() and len(keys) and not votes.where:
        raise SqlirtError(
            f"levels names {listed(entries)}, and there is no such item. "
            f"The items are spelt like {listed(keys[:3])}."
        )
    return codings, coding_of
