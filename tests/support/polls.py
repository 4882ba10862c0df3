"""A simulated tracking poll whose respondents are easy to find wherever they leak."""

import re

import duckdb
import numpy as np
import polars as pl
from scipy import special

from sqlirt import EM, Model, Votes

POLL = Votes(
    "answers",
    term="wave",
    weight="weight",
    name="name",
    party="party",
    attributes=["region", "email"],
)
STEADY = {"model": Model(item_sd=2.5, positive={"party": "Right"}), "method": EM()}
_PERSON = re.compile(r"person-\d+|Person \d+|mail\d+@")


def wave(number, size=150, items=10, shift=0.0, thresholds=1.0, tiny=0):
    """Its first `tiny` respondents are of the party Tiny."""
    questions = np.random.default_rng(0)
    beta = questions.uniform(0.7, 1.6, items) * np.resize([1, 1, -1], items)
    tau = thresholds * questions.normal(0, 0.7, items)
    rng = np.random.default_rng(number)
    side = rng.integers(2, size=size)
    theta = shift + 1.4 * (side - 0.5) + 0.7 * rng.normal(size=size)
    ids = pl.int_range(size, eager=True) + 10_000 * number
    people = pl.DataFrame(
        {
            "subject": "person-" + ids.cast(pl.String),
            "name": "Person " + ids.cast(pl.String),
            "email": "mail" + ids.cast(pl.String) + "@example.org",
            "party": np.where(np.arange(size) < tiny, "Tiny", np.array(["Left", "Right"])[side]),
            "region": rng.choice(["north", "south", "west"], size),
            "weight": rng.uniform(0.5, 1.5, size),
            "wave": np.full(size, number),
        }
    )
    is_yes = rng.random((size, items)) < special.ndtr(np.outer(theta, beta) - tau)
    questions = pl.DataFrame({"item": [f"q{item}" for item in range(items)]})
    return people.join(questions, how="cross", maintain_order="left_right").with_columns(
        response=is_yes.ravel().astype(np.int64)
    )


def add_answers(path, *waves):
    options = {"storage_compatibility_version": "v1.4.0"}
    with duckdb.connect(path, config=options) as connection:
        connection.register("new", pl.concat(waves).to_arrow())
        connection.execute("CREATE TABLE IF NOT EXISTS answers AS FROM new LIMIT 0")
        connection.execute("INSERT INTO answers FROM new")
    return path


def people_in(text):
    """The number of each respondent whose key, name or address is there."""
    return {int(re.search(r"\d+", found)[0]) for found in _PERSON.findall(text)}


def text_of(path):
    """All that the store's tables in a DuckDB file hold, or all of a flat file."""
    if path.suffix == ".csv":
        return path.read_text(encoding="utf-8")
    if path.suffix == ".parquet":
        return pl.read_parquet(path).write_csv()
    with duckdb.connect(path, read_only=True) as connection:
        names = connection.execute(
            "SELECT table_name FROM duckdb_tables() WHERE schema_name = 'irt'"
        )
        parts = [
            f"SELECT to_json(t)::TEXT AS line FROM irt.{name} t" for (name,) in names.fetchall()
        ]
        query = f"SELECT string_agg(line) FROM ({' UNION ALL '.join(parts)})"
        return connection.execute(query).fetchone()[0]
