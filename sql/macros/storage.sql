-- The votes and the draws of a fit, in whichever form they are stored.

-- The number that each of the fit's ideal points has in its base. It goes by their keys, so that
-- it still holds after subjects have been erased from both.
CREATE OR REPLACE MACRO irt._shared_points(bases) AS TABLE
SELECT n.point, o.point AS base_point
FROM (SELECT p.* FROM irt.ideal_points p SEMI JOIN query_table(bases) b USING (serial)) n
JOIN (SELECT p.* FROM irt.ideal_points p SEMI JOIN query_table(bases) b ON p.serial = b.base) o
    ON o.subject = n.subject AND o.term IS NOT DISTINCT FROM n.term
WHERE n.dim = 1 AND o.dim = 1;

-- The same for each level of an item.
CREATE OR REPLACE MACRO irt._shared_answers(bases) AS TABLE
SELECT answer::INTEGER AS answer, (answer + shift)::INTEGER AS base_answer FROM (
    SELECT
        n.first_answer + unnest(range(least(len(n.codes), len(o.codes)))) AS answer,
        o.first_answer - n.first_answer AS shift
    FROM (SELECT i.* FROM irt._item_parameters i SEMI JOIN query_table(bases) b USING (serial)) n
    JOIN (
        SELECT i.* FROM irt._item_parameters i SEMI JOIN query_table(bases) b ON i.serial = b.base
    ) o USING (item)
);

-- The votes that a version has from its base, for some `points` of `_shared_points`. With an ANTI
-- JOIN, DuckDB may gather all the votes to look up the few that were removed.
CREATE OR REPLACE MACRO irt._inherited_votes(bases, points) AS TABLE
SELECT p.* EXCLUDE (base_point), a.answer
FROM (SELECT v.* FROM irt._votes v SEMI JOIN query_table(bases) b ON v.serial = b.base) v
JOIN query_table(points) p ON p.base_point = v.point
JOIN irt._shared_answers(bases) a ON a.base_answer = v.answer
WHERE p.point * 2147483648 + a.answer NOT IN (
    SELECT r.point * 2147483648 + r.answer
    FROM irt._removed_votes r SEMI JOIN query_table(bases) b USING (serial)
);

-- `point, answer`.
CREATE OR REPLACE MACRO irt._stored_votes(fit) AS TABLE
WITH
    _bases AS MATERIALIZED (FROM irt._vote_bases SEMI JOIN query_table(fit) f USING (serial)),
    _shared AS (FROM irt._shared_points('_bases'))
SELECT v.point, v.answer FROM irt._votes v SEMI JOIN query_table(fit) f USING (serial)
UNION ALL FROM irt._inherited_votes('_bases', '_shared');

-- Those of some `points`, with their columns. DuckDB then reads only the blocks that hold them.
CREATE OR REPLACE MACRO irt._stored_votes_at(fit, points) AS TABLE
WITH
    _bases AS MATERIALIZED (FROM irt._vote_bases SEMI JOIN query_table(fit) f USING (serial)),
    _shared AS (FROM irt._shared_points('_bases') JOIN query_table(points) USING (point))
SELECT p.*, v.answer
FROM (SELECT v.* FROM irt._votes v SEMI JOIN query_table(fit) f USING (serial)) v
JOIN query_table(points) p USING (point)
UNION ALL BY NAME FROM irt._inherited_votes('_bases', '_shared');

-- `point, dim, counter, steps`: the fit's rounded draws, whether they are its own or a base's.
CREATE OR REPLACE MACRO irt._stored_steps(fit) AS TABLE
SELECT d.point, d.dim, counter, coalesce(c.steps, d.steps) AS steps
FROM (
    FROM irt._rounded_draws WHERE serial = (
        SELECT coalesce(b.base, serial) FROM query_table(fit) f JOIN irt.versions v USING (serial)
        LEFT JOIN irt._draw_bases b USING (serial) WHERE v.draws_stored
    )
) d
LEFT JOIN (
    SELECT c.* FROM irt._changed_draws c SEMI JOIN query_table(fit) f USING (serial)
) c USING (counter);

-- `point, dim, draw, theta`. The rounded ones are decoded as thinning.py describes.
CREATE OR REPLACE MACRO irt._stored_draws(fit) AS TABLE
SELECT d.point, d.dim, d.draw, d.theta
FROM irt._theta_draws d SEMI JOIN query_table(fit) f USING (serial)
UNION ALL
SELECT
    d.point, d.dim, counter % n_draws + 1,
    (p.theta + p.sd * (steps + (counter * 40503::BIGINT & 65535) / 65536e0 - 0.5) / 16)::FLOAT
FROM irt._stored_steps(fit) d
JOIN (
    SELECT p.point, p.dim, p.theta, p.sd, v.n_draws
    FROM (SELECT p.* FROM irt.ideal_points p SEMI JOIN query_table(fit) f USING (serial)) p
    JOIN irt.versions v USING (serial)
) p USING (point, dim);
