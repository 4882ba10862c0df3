-- The votes and the draws of a fit, in whichever form they are stored.

-- The number that each of the fit's ideal points has in its base. It goes by their keys, so that
-- it still holds after subjects have been erased from both.
CREATE OR REPLACE MACRO irt._shared_points(bases) AS TABLE
SELECT max(point) FILTER (is_own) AS point, max(point) FILTER (NOT is_own) AS base_point
FROM irt.ideal_points JOIN (
    SELECT unnest([serial, base]) AS serial, unnest([true, false]) AS is_own FROM query_table(bases)
) USING (serial)
WHERE dim = 1 GROUP BY subject, term HAVING count(*) = 2;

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

-- `point, answer`: a version's own votes, and those that it has from its base. With an ANTI JOIN,
-- DuckDB may gather all the votes to look up the few that were removed.
CREATE OR REPLACE MACRO irt._stored_votes(fit) AS TABLE
WITH _bases AS MATERIALIZED (FROM irt._vote_bases SEMI JOIN query_table(fit) f USING (serial))
SELECT v.point, v.answer FROM irt._votes v SEMI JOIN query_table(fit) f USING (serial)
UNION ALL
SELECT p.point, a.answer
FROM (SELECT v.* FROM irt._votes v SEMI JOIN _bases b ON v.serial = b.base) v
JOIN irt._shared_points('_bases') p ON p.base_point = v.point
JOIN irt._shared_answers('_bases') a ON a.base_answer = v.answer
WHERE p.point * 2147483648 + a.answer NOT IN (
    SELECT r.point * 2147483648 + r.answer FROM irt._removed_votes r SEMI JOIN _bases b USING (serial)
);

-- The stored lines that are among both `points` and `answers`, with their columns. Each of the two
-- has a `serial`, and that version's numbers. `sign` is -1 where a version removes its base's vote.
CREATE OR REPLACE MACRO irt._signed_votes(points, answers) AS TABLE
FROM (
    FROM (SELECT *, 1 AS sign FROM irt._votes UNION ALL SELECT *, -1 FROM irt._removed_votes)
    SEMI JOIN (SELECT DISTINCT serial FROM query_table(answers)) USING (serial)
)
JOIN query_table(answers) USING (serial, answer) JOIN query_table(points) USING (serial, point);

-- `point, dim, counter, steps`: the fit's rounded draws, whether they are its own or a base's.
CREATE OR REPLACE MACRO irt._stored_steps(fit) AS TABLE
SELECT d.point, d.dim, counter, d.steps + coalesce(c.steps, 0::SMALLINT) AS steps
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
{if exact_draws}
SELECT d.point, d.dim, d.draw, d.theta
FROM irt._theta_draws d SEMI JOIN query_table(fit) f USING (serial)
UNION ALL
{end}
SELECT
    d.point, d.dim, counter % n_draws + 1 AS draw,
    (p.theta + p.sd * (steps + (counter * 40503::BIGINT & 65535) / 65536e0 - 0.5) / 16)::FLOAT
        AS theta
FROM irt._stored_steps(fit) d
JOIN (
    SELECT p.point, p.dim, p.theta, p.sd, v.n_draws
    FROM irt.ideal_points p
    JOIN (SELECT serial, n_draws FROM irt.versions SEMI JOIN query_table(fit) USING (serial)) v
        USING (serial)
) p USING (point, dim);

-- Whether a subject is in the sample that checks use under a memory limit. NULL is no sample.
CREATE OR REPLACE MACRO irt._in_sample(subject, sampled) AS
sampled IS NULL OR md5_number_lower(subject) < sampled;
