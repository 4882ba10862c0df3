"""A source's own words, told from the columns that were fitted, which an export names too."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sqlirt.database.history import VersionRecord
from sqlirt.spec.votes import code_text

# What is voted on, by the plain word that a column of subjects may be named with.
_OFFICES = {"justice": "case", "judge": "case", "senator": "roll call", "legislator": "roll call"}
_SAMPLED = ("respondent", "participant")
_CODES = ("yes", "no", "missing", "levels")
_TERMS = ("wave", "year", "session", "congress")


@dataclass(frozen=True)
class Wording:
    subject: str = "subject"
    item: str = "item"
    response: str = "response"
    term: str = "term"
    yes: str = "a yes"  # the higher response, as the subject of a sentence
    levels: tuple[str, str] = ("No", "Yes")
    meanings: Mapping[str, str] = field(default_factory=dict)  # by code, as the store spells it
    sides: tuple[str, str] | None = None  # what no and yes mean, where all items are coded alike
    is_american: bool = False  # so its Democrats are the liberals

    @property
    def subjects(self) -> str:
        return plural(self.subject)

    @property
    def items(self) -> str:
        return plural(self.item)

    @property
    def responses(self) -> str:
        return plural(self.response)

    @property
    def terms(self) -> str:
        return plural(self.term)

    def in_term(self, term: str | None) -> str:
        """The end of a title."""
        return "" if term is None else f", {self.term_name(term)}"

    def term_name(self, term: str) -> str:
        if not term[:1].isdigit():
            return term
        return term if self.term == "year" else f"{self.term} {term}"


_VOTEVIEW = Wording(
    "member",
    "roll call",
    "vote",
    "Congress",
    "a yea",
    ("Nay", "Yea"),
    {"0": "not a member", "7": "present", "8": "present", "9": "did not vote"},
    is_american=True,
)

# By the publishers' columns of subjects and responses.
_PUBLISHED = {
    ("icpsr", "cast_code"): _VOTEVIEW,
    ("people_id", "vote"): replace(
        _VOTEVIEW,
        subject="legislator",
        term="session",
        meanings={"3": "did not vote", "4": "absent"},
    ),
    ("justicename", "direction"): Wording(
        "justice", "case", "vote", meanings={"": "No vote, or one with no direction"}
    ),
    ("voter_id", "vote"): Wording(
        "participant", "comment", "vote", "term", "agreement", ("Disagree", "Agree"), {"0": "pass"}
    ),
}
_FOLLOWS = Wording("user", "account", "follow", yes="following it")
_COUNTS = Wording("document", "word", "word count", yes="using it more")
_AUTHORS = ("speech", "speaker", "author", "manifesto", "follower", "donor")
_OCCURRING = ("phrase", "stem", "token", "page", "candidate")
_MEMBERS = {"Senate": "senator", "House": "representative"}


def wording(record: VersionRecord, chamber: str | None, labels: Mapping[str, str]) -> Wording:
    """`labels` are the texts of the responses' codes, as their file had them."""
    votes = record.specification.get("votes", {})
    subject, response, term = (str(votes.get(r)).lower() for r in ("subject", "response", "term"))
    written = {code_text(code): str(code) for code in _flat([votes.get(role) for role in _CODES])}
    texts = {code: text for code, text in written.items() if code != text} | dict(labels)
    yes, no = (code_text(next(iter(votes.get(side) or [""]))) for side in ("yes", "no"))
    if record.occurrence:
        return _of_occurrences(record.occurrence.is_count, subject, str(votes.get("item")), term)
    words = _PUBLISHED.get((subject, response))
    if response == "direction" and words and (yes, no) == ("1", "2"):
        levels, sides = ("Liberal", "Conservative"), ("liberal", "conservative")
        return replace(words, yes="a conservative vote", levels=levels, sides=sides)
    if words and yes == "1" and not record.ordinal:
        return replace(words, subject=_MEMBERS.get(chamber or "", words.subject))
    if words:  # the user has coded the responses anew
        words = replace(words, yes=Wording.yes, levels=Wording.levels)
    elif (noun := subject.removesuffix("_id")) in _OFFICES:
        words = Wording(noun, _OFFICES[noun], "vote")
    elif noun in _SAMPLED or record.weighted:
        words = Wording(noun if noun in _SAMPLED else "respondent", "question", "answer")
    else:
        words = Wording()
    if record.ordinal:
        words = replace(words, yes=f"a higher {words.response}")
    elif any(map(str.isalpha, named := texts.get(yes, yes))) and named.lower() != "true":
        words = replace(words, yes=f"“{named}”", levels=(texts.get(no, no), named))
    term = term if term in _TERMS and words.term == "term" else words.term
    return replace(words, term=term, meanings={**words.meanings, **texts})


def _of_occurrences(is_count: bool, subject: str, item: str, term: str) -> Wording:
    words = _COUNTS if is_count else _FOLLOWS
    subject, item = (column.lower().removesuffix("_id") for column in (subject, item))
    return replace(
        words,
        subject=subject if subject in (*_AUTHORS, *_OFFICES) else words.subject,
        item=item if item in _OCCURRING else words.item,
        term=term if term in _TERMS else words.term,
    )


def _flat(codes: Any) -> list[Any]:
    if isinstance(codes, dict):
        codes = list(codes.values())
    if isinstance(codes, list):
        return [code for each in codes for code in _flat(each)]
    return [] if codes is None else [codes]


def plural(noun: str) -> str:
    return f"{noun}es" if noun.endswith(("s", "ch")) else f"{noun}s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else plural(noun)}"
