"""The public data, each set with the model that its exact posterior was drawn from."""

import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import sqlirt
from sqlirt import Model
from sqlirt.api.estimate import Estimate
from sqlirt.data import Progress
from sqlirt.spec import Method

VOTEVIEW_CODES = {1: 1, 2: 1, 3: 1, 4: 0, 5: 0, 6: 0}
COURT_PRIORS = {"Black": (-2, 0.1), "Stewart": (1, 0.1), "Rehnquist": (3, 0.1)}


@dataclass(frozen=True)
class Case:
    """Observed votes and their model. Binary responses are 0 and 1."""

    votes: pl.DataFrame  # subject, item, response, and term or party where the model needs them
    model: Model
    columns: dict[str, Any] = field(default_factory=dict)  # keywords of Votes
    reference: pl.DataFrame | None = None  # subject, [term], mean, sd, lower, upper
    item_reference: pl.DataFrame | None = None
    known: pl.DataFrame | None = None  # subject, [term], known: the truth, or published scores

    def estimate(self, method: Method, progress: Progress | None = None) -> Estimate:
        return sqlirt.estimate(self.votes, self.model, method, progress=progress, **self.columns)


def senate(public: Path, congress: int, link: str) -> Case:
    members = read_text(public, f"voteview/S{congress}_members.csv")
    votes = read_text(public, f"voteview/S{congress}_votes.csv").select(
        subject=whole("icpsr"), item=whole("rollnumber"), response=whole("cast_code")
    )
    parties = members.select(subject=whole("icpsr"), party=whole("party_code"))
    votes = recode(votes, VOTEVIEW_CODES).join(parties, on="subject", how="left")
    model = Model(link=link, **_fixed_prior(link), positive={"party": 200})
    return Case(votes, model, **_references(public, f"senate{congress}_{link}"))


def house_112(public: Path) -> Case:
    lines = (public / "data/voteview/hou112kh.ord").read_text().splitlines()
    members = pl.DataFrame(
        {
            "subject": [int(line[3:8]) for line in lines],
            "response": [list(map(int, line[36:].strip())) for line in lines],
        }
    )
    votes = members.with_columns(item=pl.int_ranges(1, pl.col("response").list.len() + 1))
    return Case(recode(votes.explode("item", "response"), VOTEVIEW_CODES), Model())


def cces_2018(public: Path, link: str) -> Case:
    wide = read_text(public, "cces/cces18_sample.csv").select(
        "^CC18_.*$", subject=whole("case_id"), party=whole("pid3")
    )
    votes = recode(_long(wide, ["subject", "party"]), {1: 1, 2: 0})
    model = Model(link=link, **_fixed_prior(link), positive={"party": 2})
    return Case(votes, model, **_references(public, f"cces18_{link}"))


def cces_2016(public: Path) -> Case:
    wide = read_text(public, "cces/cces16_items.csv").select("^CC16_.*$", subject=whole("V101"))
    return Case(recode(_long(wide, ["subject"]), {1: 1, 2: 0}), Model())


def ces_2023(public: Path) -> Case:
    wide = pl.read_parquet(public / "data/ces_2023/answers.parquet").select(
        "^CC23_.*$", subject=whole("caseid"), party="pid3", weight="commonweight"
    )
    votes = recode(_long(wide, ["subject", "party", "weight"]), {1: 1, 2: 0})
    return Case(votes, Model(positive={"party": 2}))


def united_nations(public: Path) -> Case:
    """A chain of matched resolutions is one item."""
    pairs = pl.read_csv(public / "data/un/matched_resolutions.csv").to_numpy()
    votes = pl.read_parquet(public / "data/un/votes.parquet").filter(pl.col("vote") <= 3)
    size = max(pairs.max(), votes["rcid"].to_numpy().max()) + 1
    _, chain = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (size, size)))
    votes = votes.select(
        subject="ccode", item=chain[votes["rcid"].to_numpy()], term="session", response="vote"
    )
    published = pl.read_csv(
        public / "data/un/IdealpointestimatesAll_Apr2020.csv",
        columns=["ccode", "session", "IdealPoint"],
        encoding="cp1252",
    ).select(subject="ccode", term="session", known="IdealPoint")
    model = Model(walk_variance="learned")
    return Case(votes, model, {"levels": [3, 2, 1]}, known=published)


def court_votes(public: Path) -> pl.DataFrame:
    """1946 to 2022. A conservative vote is 1."""
    name = "SCDB_2023_01_justiceCentered_Citation.csv"
    with zipfile.ZipFile(public / f"data/scdb/{name}.zip") as archive:
        text = archive.read(name).decode("cp1252")
    votes = pl.read_csv(io.StringIO(text), infer_schema=False).select(
        subject="justiceName", item="caseId", term=whole("term"), response=whole("direction")
    )
    return recode(votes, {1: 1, 2: 0})


def court_2022(public: Path, pooled: bool) -> Case:
    votes = court_votes(public).filter(term=2022).drop("term")
    model = Model(
        item_sd="pooled" if pooled else 2.5, positive={"subject": "CThomas"}, keep_unanimous=True
    )
    file = "court2022_pooled_items" if pooled else "court2022_probit"
    return Case(votes, model, **_references(public, file))


def court_1937_2013(public: Path) -> Case:
    votes = read_text(public, "court_1937_2013/votes.csv").select(
        subject="justice", item=whole("case"), term=whole("term"), response=whole("vote")
    )
    model = Model(item_sd=1, walk_variance=0.1, scale="prior", subject_priors=COURT_PRIORS)
    references = _references(public, "court_1937_2013")
    published = references["reference"].select("subject", "term", known="published")
    return Case(votes, model, known=published, **references)


def bfi_agreeableness(public: Path) -> Case:
    wide = read_text(public, "psychometric/bfi.csv").select(r"^A\d$", subject=whole("id"))
    return Case(
        _long(wide, ["subject"]),
        Model(link="logit", **_fixed_prior("logit"), positive={"item": "A5"}),
        {"levels": [1, 2, 3, 4, 5, 6]},
        **_references(public, "bfi_agreeableness"),
    )


def asahi_todai(public: Path) -> Case:
    votes = pl.read_parquet(public / "data/asahi_todai/answers.parquet").select(
        subject="respondent", item="question", response="answer"
    )
    published = read_text(public, "asahi_todai/respondents.csv").select(
        subject="respondent", known=pl.col("mcmc_3").cast(pl.Float64)
    )
    return Case(votes, Model(), {"levels": [1, 2, 3]}, known=published)


# By the name of the file in reference/.
REFERENCES: dict[str, Callable[[Path], Case]] = {
    "senate109_probit": partial(senate, congress=109, link="probit"),
    "senate109_logit": partial(senate, congress=109, link="logit"),
    "senate118_probit": partial(senate, congress=118, link="probit"),
    "senate118_logit": partial(senate, congress=118, link="logit"),
    "cces18_probit": partial(cces_2018, link="probit"),
    "cces18_logit": partial(cces_2018, link="logit"),
    "court2022_probit": partial(court_2022, pooled=False),
    "court2022_pooled_items": partial(court_2022, pooled=True),
    "bfi_agreeableness": bfi_agreeableness,
    "court_1937_2013": court_1937_2013,
}


def _fixed_prior(link: str) -> dict[str, Any]:
    return {"item_sd": 2.5 if link == "probit" else 3, "keep_unanimous": False}


def read_text(public: Path, name: str) -> pl.DataFrame:
    return pl.read_csv(public / "data" / name, infer_schema=False, null_values=["NA"])


def whole(column: str) -> pl.Expr:
    # Voteview writes some whole numbers as 29147.0.
    return pl.col(column).cast(pl.Float64).cast(pl.Int64)


def _long(wide: pl.DataFrame, index: list[str]) -> pl.DataFrame:
    long = wide.unpivot(index=index, variable_name="item", value_name="response")
    return long.with_columns(whole("response")).drop_nulls("response")


def recode(votes: pl.DataFrame, codes: dict[int, int]) -> pl.DataFrame:
    response = pl.col("response").replace_strict(codes, default=None)
    return votes.with_columns(response).drop_nulls("response")


def _references(public: Path, name: str) -> dict[str, Any]:
    def table(file: str) -> pl.DataFrame | None:
        path = public / "reference" / file
        if not path.exists():
            return None
        keys = pl.selectors.by_name("subject", "item", "term", require_all=False)
        return pl.read_csv(path, infer_schema=False).with_columns((~keys).cast(pl.Float64))

    return {"reference": table(f"{name}.csv"), "item_reference": table(f"{name}_items.csv")}
