"""Every operation on a store, in random order, against a plain record of what was asked for.

SQLIRT_TEST_SEEDS=20 runs that many sequences.
"""

import os
import random
import shutil

import duckdb
import polars as pl
import pytest
from support.backups import restored
from support.polls import people_in, text_of, wave

import sqlirt
from sqlirt.errors import WarehouseError


class Warehouse:
    """`told` has the scores of each version that was ever published, by subject."""

    def __init__(self, folder, remote, rng):
        self.folder, self.remote, self.rng = folder, remote, rng
        self.name, self.is_open, self.forgotten = "poll", False, set()
        self.told, self.log, self.waves, self.twin = {}, [], [], None
        self.use(folder / "first.duckdb")
        self.load()
        self.note(self.store.fit("poll", method="em", item_sd=2.5, to_postgres=True))
        remote.psql(
            "GRANT USAGE ON SCHEMA irt TO passer_by",
            "GRANT SELECT ON ALL TABLES IN SCHEMA irt TO passer_by",
        )

    def use(self, path):
        self.path = path
        self.store = sqlirt.connect(path, postgres=self.remote.address, lock_timeout=0)

    def note(self, version):
        if version and version.published:
            scores = dict(version.scores()["subject", "theta"].rows())
            self.told.setdefault(version.number, scores)
            if not self.log or self.log[-1][1] != version.number:
                self.log.append((self.store.sql("SELECT now()").item(), version.number))

    def load(self):
        self.waves.append(wave(len(self.waves) + 1, 60, items=6))
        pl.concat(self.waves).write_csv(file := self.folder / "answers.csv")
        self.store.load(file, party="party", name="name")

    def edit(self):
        subject = self.rng.choice(sorted(self.told[1]))
        change = "UPDATE answers SET response = 1 - response WHERE subject = ? AND item = 'q1'"
        self.store.sql(change, [subject])

    def fit(self):
        self.note(self.store.fit(self.name))

    def trial(self):
        assert not self.store.fit(self.name, link="logit", publish=False).published

    def refresh(self):
        self.note(self.store.refresh(self.name))

    def refresh_that_waits(self):
        self.edit()
        with duckdb.connect(self.path, read_only=True):
            [outcome] = self.store.try_refresh(self.name)
        self.check()
        if outcome.outcome == "waiting":
            self.refresh()

    def publish(self):
        number = self.rng.choice(self.store.versions()["version"].to_list())
        self.note(self.store.publish(self.name, number))

    def prune(self):
        self.store.prune(keep=self.rng.randrange(3))

    def forget(self):
        subject = self.rng.choice(sorted(self.told[self.log[-1][1]]))
        self.store.forget(self.name, subject)
        self.forgotten |= people_in(subject)
        for scores in self.told.values():
            scores.pop(subject, None)

    def rename(self):
        self.store.rename(self.name, new := f"{self.name}'")
        self.name = new

    def configure(self):
        self.is_open = not self.is_open
        self.store.configure(self.name, individuals=self.is_open)

    def export(self):
        target, format = self.rng.choice([("out.duckdb", "duckdb"), ("out", "csv")])
        files = self.store.export(self.folder / target, format=format)
        assert people_in("".join(map(text_of, files))) == (
            self.current() if self.is_open else set()
        )

    def copy(self):
        self.move_to(shutil.copy(self.path, self.folder / f"copy{self.rng.random()}.duckdb"))

    def restore(self):
        self.move_to(restored(self.path))

    def move_to(self, path):
        """The twin that was left behind last time pushes nothing, if the server has moved on."""
        publisher = self.remote.psql("TABLE irt.publisher")
        if self.twin and self.twin[1] != publisher:
            with pytest.raises(WarehouseError, match="a copy or a backup"):
                self.twin[0].refresh(force=True)
        self.twin = self.store, publisher
        self.use(path)

    def current(self):
        return people_in(" ".join(self.told[self.log[-1][1]]))

    def check(self):
        with duckdb.connect(self.path, read_only=True) as reader:
            for when, number in [*self.log, (None, self.log[-1][1])]:
                query = "SELECT subject, theta FROM irt.scores(?, as_of := ?)"
                found = reader.execute(query, [self.name, when]).fetchall()
                assert dict(found) == self.told[number]
        assert not people_in(text_of(self.path)) & self.forgotten
        pushed = self.remote.psql("SELECT model, subject, theta FROM irt.current_scores")
        lines = [line.split("|") for line in pushed.splitlines()]
        assert {subject: float(theta) for _, subject, theta in lines} == self.told[self.log[-1][1]]
        assert {model for model, *_ in lines} == {self.name}
        tables = [f"TABLE irt.all_{name}" for name in ("scores", "ranks", "scores_by")]
        ever = people_in(" ".join(subject for scores in self.told.values() for subject in scores))
        assert people_in(self.remote.psql(*tables)) == ever
        seen = people_in(self.remote.psql("SET ROLE passer_by", *tables))
        assert seen == (ever if self.is_open else set())


STEPS = (
    *("load", "edit", "fit", "trial", "refresh", "refresh_that_waits", "publish", "prune"),
    *("forget", "rename", "configure", "export", "copy", "restore"),
)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SQLIRT_TEST_SEEDS", 1))))
@pytest.mark.parametrize("rounds", [1, 2])
def test_published_answers_never_change_unasked_and_nobody_is_exposed(
    remote, tmp_path, rounds, seed
):
    remote.psql("DROP ROLE IF EXISTS passer_by", "CREATE ROLE passer_by")
    rng = random.Random(seed)
    warehouse = Warehouse(tmp_path, remote, rng)
    for step in rng.sample(STEPS * rounds, len(STEPS) * rounds):
        print(step)
        getattr(warehouse, step)()
        warehouse.check()
