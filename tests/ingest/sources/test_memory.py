import pytest
from support.reading import assert_same, body, from_database

from sqlirt import Model, SqlirtError, simulate
from sqlirt.errors import StorageError
from sqlirt.ingest.encode import blocks, memory
from sqlirt.ingest.sources.frame.read import read_frame


def test_a_hundred_million_votes_need_streaming_on_a_small_machine(monkeypatch):
    monkeypatch.setattr(memory, "_room_on_machine", lambda: 2 * 10**9)
    size = memory.Size(10**8, 2 * 10**6, 5000, labels=2, dims=1, has_latest=False)
    with pytest.raises(SqlirtError, match=r"need about 2\.\d+ GB.*has 2 GB free.*memory_limit"):
        memory.check_memory(size, None, is_streamed=False)
    memory.check_memory(size, 1_500_000_000, is_streamed=True)
    with pytest.raises(SqlirtError, match="50,000,000 subjects or items need at least"):
        memory.check_encoding(0, 5 * 10**7, 1_500_000_000)
    with pytest.raises(SqlirtError, match=r"first 200,000,000 votes already need.*memory_limit"):
        memory.check_encoding(2 * 10**8, 1000, None)


def test_slices_do_not_depend_on_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VOTES", 50)
    votes = body(range(40), range(10))
    one, many = (from_database(votes, slices_to=tmp_path / str(n), threads=n) for n in (1, 5))
    assert [piece.n_votes for piece in one.votes] == [50] * 8
    assert [piece.first_row for piece in one.votes] == [piece.first_row for piece in many.votes]
    assert_same(one, many)


def test_a_folder_that_takes_no_slices_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match=r"cannot be written to .*file"):
        from_database(body([1, 2], [1]), slices_to=tmp_path / "file" / "slices")


def test_the_draws_of_a_long_series_count_toward_the_limit():
    counts = {"votes": 500_000, "rows": 48_000, "items": 500, "labels": 2, "dims": 1}
    memory.check_memory(memory.Size(**counts, has_latest=False), 400_000_000, True)
    with pytest.raises(SqlirtError, match="48,000 ideal points need"):
        memory.check_memory(
            memory.Size(**counts, has_latest=False, may_draw=True), 400_000_000, True
        )


@pytest.mark.parametrize("folder", ["votes [2024]", "a*?", "row=1"])
def test_a_path_is_never_a_pattern(tmp_path, folder):
    votes = body(range(8), range(5))
    assert_same(from_database(votes, slices_to=tmp_path / folder), from_database(votes))


@pytest.mark.parametrize("likelihood", ["guessing", "unfolding"])
def test_the_tables_of_quadrature_count_toward_the_limit(tmp_path, likelihood):
    votes = simulate("survey", subjects=4000, items=2000, observed=0.02, seed=2_000_000).votes
    limited = {"slices_to": tmp_path, "memory_bytes": 250_000_000}
    read_frame(votes, Model(), {}, **limited)
    with pytest.raises(SqlirtError, match="4,000 ideal points need"):
        read_frame(votes, Model(likelihood=likelihood), {}, **limited)
