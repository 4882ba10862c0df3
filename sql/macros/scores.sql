-- One line a subject, or subject and term in a dynamic model. `dim := NULL` gives all dimensions.
-- With `term`, a static model gives those who voted in that term, with its labels.
CREATE OR REPLACE MACRO irt.scores(
    m, version := NULL, as_of := NULL, dim := 1, term := NULL, party := NULL, ideology := NULL
) AS TABLE
WITH _fit AS MATERIALIZED (
    FROM irt._find(m, version, as_of, dim, '{stamp}', term, party, ideology,
        kinds := ['scale', 'types'], resolve := true)
)
SELECT
    p.subject, p.name, p.term, p.party, p.ideology, p.dim, p.theta, p.sd, p.lower, p.upper,
    p.n_votes, p.weight, p.rhat, p.ess, p.ess_tail, p.attributes,
    irt._term_number(p.term) AS term_number, irt._term_date(p.term) AS term_date,
    {if occurrences} a.intercept, a.intercept_sd
    {else} NULL::DOUBLE AS intercept, NULL::DOUBLE AS intercept_sd {end}
FROM irt._filtered('_fit') p
{if occurrences} LEFT JOIN (FROM irt._intercepts SEMI JOIN _fit f USING (serial)) a USING (point) {end}
ORDER BY p.point, p.dim;

-- One line for each term of one subject, found by key or name.
CREATE OR REPLACE MACRO irt.trajectory(
    m, subject, version := NULL, as_of := NULL, dim := 1
) AS TABLE
WITH _fit AS MATERIALIZED (
    FROM irt._find(m, version, as_of, dim, '{stamp}', by_term := true, given := subject,
        kinds := ['scale', 'types'])
)
SELECT
    p.subject, p.name, p.term, p.party, p.ideology, p.dim, p.theta, p.sd, p.lower, p.upper,
    p.n_votes, p.weight, p.rhat, p.ess, p.ess_tail, p.attributes, NOT f.dynamic AS pooled,
    irt._term_number(p.term) AS term_number, irt._term_date(p.term) AS term_date
FROM irt._points_of('_fit', false) p, _fit f
ORDER BY p.term_order, p.dim;

-- The votes that were read and not used, with the reasons.
CREATE OR REPLACE MACRO irt.dropped(m, version := NULL, as_of := NULL) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, NULL, '{stamp}', kinds := NULL))
SELECT d.subject, d.item, d.term, d.reason, d.n_votes
FROM irt.dropped d SEMI JOIN _fit f USING (serial)
ORDER BY d.rowid;

-- One line for each vote that was fitted. `response` is the first code of its level.
CREATE OR REPLACE MACRO irt.votes(m, version := NULL, as_of := NULL) AS TABLE
WITH _fit AS MATERIALIZED (
    SELECT irt._unless_export(f.serial, f.is_export, 'votes') AS serial
    FROM irt._find(m, version, as_of, NULL, '{stamp}', kinds := NULL) f
)
SELECT p.subject, coalesce(p.term, i.term) AS term, i.item, i.response, i.level
FROM irt._stored_votes('_fit') v
JOIN (SELECT p.* FROM irt.ideal_points p SEMI JOIN _fit f USING (serial) WHERE p.dim = 1) p
    USING (point)
JOIN (
    SELECT
        i.item, i.term, unnest(i.codes)[1] AS response, unnest(range(len(i.codes)))::INTEGER AS level,
        i.first_answer + level AS answer
    FROM irt._item_parameters i SEMI JOIN _fit f USING (serial)
) i USING (answer);

-- One line a dimension: the share of the ideal points' variance that the scores explain, which is
-- the square of their correlation with the truth.
CREATE OR REPLACE MACRO irt.reliability(
    m, version := NULL, as_of := NULL, dim := NULL, term := NULL
) AS TABLE
WITH
    _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, dim, '{stamp}', term, resolve := true)),
    _moments AS (
        SELECT
            p.dim, count(*) AS n, weighted_avg(p.sd * p.sd, w) AS noise,
            weighted_avg(p.theta * p.theta, w) - weighted_avg(p.theta, w) ** 2 AS signal
        FROM (SELECT p.*, coalesce(p.weight, 1) AS w FROM irt._points('_fit') p) p
        WHERE p.n_votes > 0 GROUP BY p.dim
    )
SELECT s.dim, signal / (signal + noise) AS reliability, sqrt(noise) AS error, n
FROM _moments s ORDER BY s.dim;
