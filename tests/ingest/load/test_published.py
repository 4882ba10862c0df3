"""The Supreme Court Database, LegiScan and Polis."""

import zipfile

import pytest
from support.reading import cells, dropped

from sqlirt import SqlirtError

SCDB = "caseId,voteId,term,caseName,justiceName,direction,majority\n"


def decision(case, vote, directions):
    return "".join(
        f"{case},{case}-{vote}-0{seat},{case[:4]},§ {case},{justice},{direction.strip()},2\n"
        for seat, (justice, direction) in enumerate(zip("ABC", directions, strict=True), 1)
    )


BY_CITATION = decision("2021-001", "01-01-01", "122") + decision("2022-001", "01-01-01", "112")
BY_CITATION += decision("2022-002", "01-01-01", "12 ")
BY_VOTE = (
    decision("2022-001", "01-02-01", "221") + BY_CITATION + decision("2022-002", "02-01-01", "121")
)


def test_the_court_by_vote_is_the_model_by_citation(loader, write):
    loader(write("a", (SCDB + BY_CITATION).encode("cp1252")), source="citation")
    loader(write("b", SCDB + BY_VOTE), source="vote")
    assert loader.rows("SELECT count(*) FROM vote_votes") == [(15,)]
    assert loader.dataset("vote").fingerprint == loader.dataset("citation").fingerprint
    assert loader.dataset("vote").votes.n_votes == 8
    assert loader.settings("vote")[1].positive == {"subject": "A"}
    assert loader.settings("vote", where="justiceName <> 'A'")[1].positive == {"subject": "B"}


def test_a_justice_who_sat_only_in_the_companion_case(loader, write):
    first = decision("2022-001", "01-01-01", "122").split("\n", 1)[1]
    companion = decision("2022-001", "02-01-01", "111").replace("§", "Companion of")
    loader(write("a", SCDB + first + companion))
    dataset = loader.dataset()
    assert dataset.votes.values.tolist() == [1, 0, 0]
    assert dataset.items["attributes"].struct["caseName"].to_list() == ["§ 2022-001"]


@pytest.mark.parametrize("vote_id", ["NULL", ""])
def test_the_legacy_courts_placeholders_are_no_justice(loader, write, vote_id):
    loader(write("a", f"{SCDB}{BY_CITATION}1811-001,{vote_id},1811,A v. B,-99,,\n"))
    assert loader.rows("SELECT count(*), min(term) FROM scdb_votes") == [(9, 2021)]


def test_the_courts_dates_are_in_the_past_and_a_bad_one_is_named(loader, write):
    def dated(*days):
        lines = zip(BY_CITATION.splitlines(), days, strict=False)
        return SCDB.replace("\n", ",dateDecision\n") + "".join(f"{a},{b}\n" for a, b in lines)

    loader(write("a", dated("1/9/46", "1/2/02")))
    days = loader.rows("SELECT dateDecision::text FROM scdb_votes ORDER BY voteId")
    assert days == [("1946-01-09",), ("2002-01-02",)]
    with pytest.raises(SqlirtError, match=r"Data row 3 .* '2/30/2002'"):
        loader(write("a", dated("1/9/2002", "1/2/2002", "2/30/2002", "1/3/2002")))


def test_the_court_by_case_is_refused(loader, write):
    with pytest.raises(SqlirtError, match="justice-centred"):
        loader(write("a", "caseId,voteId,term,majVotes,minVotes\n1,1,2022,6,3\n"))


def session(write, folder, year, rollcalls, party="R"):
    people = "people_id,name,party,role_id,role,district\n1,Ann,D,1,Rep,HD-1\n"
    write(f"{folder}/people.csv", f"{people}2,Bo,{party},1,Rep,HD-2\n")
    write(
        f"{folder}/rollcalls.csv",
        "bill_id,roll_call_id,date,chamber,yea,nay\n"
        + "".join(f"9,{number},{year}-01-11,House,1,1\n" for number in rollcalls),
    )
    write(f"{folder}/history.csv", "bill_id,date,action\n9,2023-01-11,Read\n")
    write(f"{folder}/LICENSE", "Some terms, of use\nthat make no table\n")
    votes = "".join(f"{number},1,1\n{number},2,2\n" for number in rollcalls)
    return write(f"{folder}/votes.csv", f"roll_call_id,people_id,vote\n{votes}").parent


def test_each_legiscan_session_keeps_its_own_rows_and_parties(loader, write):
    loader(session(write, "new", 2023, [30, 31]), session(write, "old", 2021, [10, 11], party="I"))
    loader(session(write, "tonight", 2023, [31, 32]))  # the first roll call was withdrawn
    assert loader.rows(
        "SELECT session, roll_call_id, party FROM legiscan_responses WHERE name = 'Bo' ORDER BY ALL"
    ) == [(2021, 10, "I"), (2021, 11, "I"), (2023, 31, "R"), (2023, 32, "R")]
    assert loader.rows("SELECT count(*) FROM legiscan_people") == [(4,)]


def test_a_legiscan_archive_says_what_it_left_out(loader, write, tmp_path):
    with zipfile.ZipFile(tmp_path / "MI.zip", "w") as archive:
        for path in session(write, "csv", 2023, [30]).iterdir():
            archive.write(path, f"MI/2023/csv/{path.name}")
    [note] = loader(tmp_path / "MI.zip").notes
    assert note == "Not needed, and left out: 'history.csv'."
    assert loader.dataset().rows["party"].to_list() == ["Democrat", "Republican"]


def test_sessions_with_an_undated_vote_a_code_0_or_no_vote(loader, write, tmp_path):
    for year, rollcalls in ((2011, []), (2015, [10, 11, 12]), (2016, [20, 21, 22])):
        folder = session(write, f"AZ/{year}/csv", year, rollcalls)
        (folder.parent / "hash.md5").write_text("0")
        for name, old, new in (
            ("rollcalls", f"{year}-01-11", "1969-12-31"),
            ("votes", ",1,1", ",1,0"),
        ):
            path = folder / f"{name}.csv"
            path.write_text(path.read_text().replace(old, new, 1))
    assert any("2011/csv/votes.csv has no votes" in note for note in loader(tmp_path / "AZ").notes)
    dataset = loader.dataset()
    assert dataset.terms["term"].to_list() == ["2015", "2016"]
    assert dropped(dataset) == {"missing code 0": 2}


def members(loader, write, rollcalls, senators=()):
    """Each chamber's members, given the chamber and the voters of each roll call."""
    everyone = {n for _, voters in rollcalls for n in voters}
    people = "".join(f"{n},P{n},D,1,{'Sen' if n in senators else 'Rep'},HD-1\n" for n in everyone)
    write("or/people.csv", "people_id,name,party,role_id,role,district\n" + people)
    held = "".join(f"9,{k},2023-01-11,{where},1,1\n" for k, (where, _) in enumerate(rollcalls))
    write("or/rollcalls.csv", "bill_id,roll_call_id,date,chamber,yea,nay\n" + held)
    votes = "".join(f"{k},{n},1\n" for k, (_, voters) in enumerate(rollcalls) for n in voters)
    loader(write("or/votes.csv", "roll_call_id,people_id,vote\n" + votes).parent)
    return loader.rows(
        "SELECT chamber, list(DISTINCT people_id ORDER BY people_id) FROM legiscan_responses "
        "GROUP BY ALL ORDER BY ALL"
    )


HOUSE, SENATE = list(range(1, 9)), [11, 12, 13, 14, 15, 16]


def test_a_chamber_has_its_own_members_whatever_their_role_says(loader, write):
    mover = HOUSE[-1]
    rollcalls = [
        ("House", HOUSE),
        *[("House", HOUSE[:-1])] * 5,
        *[("Senate", [*SENATE, mover])] * 4,
    ]
    rollcalls += [("Senate", [1, 2, 11, 12]), ("House", [3, 4, 13]), ("Joint", [1, 14])]
    assert members(loader, write, rollcalls) == [("House", HOUSE), ("Senate", [mover, *SENATE])]


def test_a_short_session_with_as_many_joint_votes_as_floor_votes(loader, write):
    rollcalls = [("House", HOUSE), ("Senate", SENATE), ("Senate", [1, 2, 11, 12])]
    rollcalls += [("House", [3, 13, 17])]  # only the role says where 17 sits
    found = members(loader, write, rollcalls, senators=[17])
    assert found == [("House", HOUSE), ("Senate", [*SENATE, 17])]


def test_oregon_has_thirty_senators(loader, public):
    loader(*(public / "data/legiscan").glob("OR_2023*"))
    assert loader.dataset(where="chamber = 'Senate'").rows.height == 30


def test_half_a_legiscan_data_set_is_refused(loader, write):
    with pytest.raises(SqlirtError, match=r"people\.csv and rollcalls\.csv together"):
        loader(session(write, "csv", 2023, [30]) / "votes.csv")


def test_michigan_is_split_by_chamber(loader, public):
    loader(*(public / "data/michigan_2023").iterdir())
    assert loader.rows("SELECT count(*), count(name), count(chamber) FROM legiscan_responses") == [
        (172_974,) * 3
    ]
    _, model, by = loader.settings()
    assert (model.positive, by) == ({"party": "R"}, "chamber")


def conversation(votes):
    lines = (
        f"{time},{comment},{voter},{vote}\n" for time, (voter, comment, vote) in enumerate(votes)
    )
    return "timestamp,comment-id,voter-id,vote\n" + "".join(lines)


FIRST = [(0, 0, 1), (1, 0, -1), (0, 1, -1), (1, 1, 1), (2, 0, 1), (2, 1, 1), (2, 1, 0)]
WIDE = (
    "participant,group-id,n-votes,n-agree,n-disagree,0,1,2\n"
    "0,,2,1,1,1,-1,\n1,,2,1,1,-1,1,\n2,,2,1,0,1,0,\n"
)


def test_in_polis_the_latest_vote_stands_even_if_it_is_a_pass(loader, write):
    loader(write("long", conversation(FIRST)), source="long")
    loader(write("wide", WIDE), source="wide")
    long, wide = (loader.dataset(name).votes for name in ("long", "wide"))
    assert long.values.tolist() == wide.values.tolist() == [1, 0, 0, 1, 1]


def test_within_one_second_the_later_row_stands(loader, write):
    rows = "5,0,0,-1\n5,0,0,1\n5,0,1,1\n5,0,1,-1\n4,0,1,1\n"
    loader(write("votes.csv", conversation([]) + rows))
    assert cells(loader.dataset()) == {("0", "0"): 1, ("1", "0"): 0}


def test_rejected_and_meta_comments_are_dropped_and_no_rejected_one_is_quoted(loader, write):
    votes = [(voter, comment, 2 * voter - 1) for voter in (0, 1) for comment in range(3)]
    write("talk/x-votes.csv", conversation(votes))
    write("talk/x-summary.csv", 'topic,topic\n"open quote')
    comments = "0,0,1,false,Fine\n1,0,-1,false,Rude\n2,0,1,true,I live here\n"
    header = "comment-id,author-id,moderated,is-meta,comment-body\n"
    loader(write("talk/x-comments.csv", header + comments).parent)
    dataset = loader.dataset()
    assert dataset.items["item"].to_list() == ["0"]
    assert dataset.dropped.select("item", "reason", "n_votes").rows() == [
        ("1", "rejected comment", 2),
        ("2", "meta comment", 2),
    ]
    assert loader.rows("FROM polis_responses WHERE comment_body = 'Rude'") == []


def test_a_table_of_an_earlier_release_gains_the_columns_that_the_view_reads(loader, write):
    comments = write("comments.csv", "comment-id,author-id,comment-body\n0,0,Fine\n")
    loader(votes := write("votes.csv", conversation(FIRST)), comments)
    loader.rows("ALTER TABLE polis_comments DROP is_meta")
    loader(votes)
    assert loader.dataset().items["attributes"].struct["comment_body"].to_list() == ["Fine", None]


def test_another_polis_conversation_does_not_pass_for_a_newer_edition(loader, write):
    loader(write("votes.csv", conversation(FIRST)), write("wide", WIDE))
    loader(write("votes.csv", conversation([*FIRST, (3, 0, 1)])))
    other = write(
        "votes.csv", conversation((voter, comment, -vote) for voter, comment, vote in FIRST)
    )
    with pytest.raises(SqlirtError, match="no newer edition"):
        loader(other)
    assert loader.rows("SELECT count(*) FROM polis_votes") == [(8,)]
    loader(other, replace=True)
    assert loader.rows("SELECT count(*) FROM polis_participants") == [(0,)]


def test_a_published_file_takes_no_mapping(loader, write):
    with pytest.raises(SqlirtError, match="give that to fit"):
        loader(write("long", conversation(FIRST)), yes=[1], no=[0])
