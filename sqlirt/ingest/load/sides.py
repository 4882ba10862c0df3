"""Which side of a loaded source is positive, where the user does not say."""

import re

from sqlirt.data.delivery import Source
from sqlirt.database.session import Session
from sqlirt.ingest.encode.columns import find
from sqlirt.ingest.load import slices
from sqlirt.spec import Votes

# The left and the right, by words in parties' labels. A word counts only where its opposite is
# there too, since Europe has Democrats on the right.
_OPPOSITES = (
    (r"\b(democrat(s|ic)?|dems?)\b|^d$", r"\b(republicans?|rep|gop)\b|^r$"),
    (r"\b(labou?r|liberals?)\b", r"\bconservatives?\b"),
    (r"\bleft\b", r"\bright\b"),
)
_STRONG = r"^\W*(\d+\W+)?(strong|very|extrem)"
_WEAK = r"\b(lean|near|ind|slight|cent)"


def positive_side(
    session: Session, source: Source, votes: Votes, is_split: bool
) -> dict[str, object] | None:
    """A party if the slice has two, else one subject. None leaves the sign to the fixed rule."""
    if source.lean is None:
        party = _party_on_the_right(session, votes)
        return None if party is None else {"party": party}
    if (leaning := slices.leaning_party(session, votes, source.lean)) is not None:
        return {"party": leaning}
    # One subject cannot be in every part of a split.
    subject = None if is_split else slices.leaning_subject(session, votes, source.lean)
    return {"subject": subject} if subject else None


def _party_on_the_right(session: Session, votes: Votes) -> str | None:
    """Its strongest label, such as `Strong Republican`, and of several the commonest."""
    if not votes.party:
        return None
    given = votes.value_labels or {}
    texts = given[key] if (key := find(votes.party, given)) else {}
    parties = slices.commonest_values(session, votes, votes.party)
    labels = {party: texts.get(party, party).lower() for party in parties}
    for left, right in _OPPOSITES:
        lefts, rights = (
            {p for p in parties if re.search(side, labels[p])} for side in (left, right)
        )
        if lefts - rights and (sure := [party for party in parties if party in rights - lefts]):
            return max(sure, key=lambda party: _strength(labels[party]))
    return None


def _strength(label: str) -> int:
    return 1 if re.search(_STRONG, label) else -1 if re.search(_WEAK, label) else 0
