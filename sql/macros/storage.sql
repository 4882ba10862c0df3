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

-- `point, answer`.
CREATE OR REPLACE MACRO irt._stored_votes(fit) AS TABLE
WITH _bases AS MATERIALIZED (
    SELECT b.* FROM irt._vote_bases b SEMI JOIN query_table(fit) f USING (serial)
)
SELECT v.point, v.answer FROM irt._votes v SEMI JOIN query_table(fit) f USING (serial)
UNION ALL
FROM (
    SELECT p.point, a.answer
    FROM (SELECT v.* FROM irt._votes v SEMI JOIN _bases b ON v.serial = b.base) v
    JOIN irt._shared_points('_bases') p ON p.base_point = v.point
    JOIN irt._shared_answers('_bases') a ON a.base_answer = v.answer
)
ANTI JOIN (
    SELECT r.* FROM irt._removed_votes r SEMI JOIN _bases b USING (serial)
) USING (point, answer);

-- `point, dim, draw, theta`. The rounded ones are decoded as thinning.py describes.
CREATE OR REPLACE MACRO irt._stored_draws(fit) AS TABLE
SELECT d.point, d.dim, d.draw, d.theta
FROM irt._theta_draws d SEMI JOIN query_table(fit) f USING (serial)
UNION ALL
SELECT
    d.point, d.dim, counter % n_draws + 1,
    (p.theta + p.sd * (steps + (counter * 40503::BIGINT & 65535) / 65536e0 - 0.5) / 16)::FLOAT
FROM (SELECT d.* FROM irt._rounded_draws d SEMI JOIN query_table(fit) f USING (serial)) d
JOIN (
    SELECT p.point, p.dim, p.theta, p.sd, v.n_draws
    FROM (SELECT p.* FROM irt.ideal_points p SEMI JOIN query_table(fit) f USING (serial)) p
    JOIN irt.versions v USING (serial)
) p USING (point, dim);
