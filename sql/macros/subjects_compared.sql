-- For each term of a career but its first: `point`, and the `correlation` of its error with that of
-- the term before. There are lines only where `wanted` (serial, dim, subject_index) has one.
-- At the posterior mean, a step is the walk's variance q times the sum of the later terms' gradients,
-- which gives q. Two neighbours with SDs s and s' then have the correlation r that solves
-- r / (1 - r^2) = s s' / q.
CREATE OR REPLACE MACRO irt._career_correlations(wanted) AS TABLE
{if dynamic}
WITH
    _steps AS (
        SELECT
            point, p.subject_index, p.term_order, p.theta - lag(p.theta) OVER career AS step,
            e.own_sd * lag(e.own_sd) OVER career AS sds,
            sum((e.location - p.theta) / e.noise)
                OVER (career ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) AS gradient
        FROM (SELECT p.* FROM irt.ideal_points p SEMI JOIN query_table(wanted) w USING (serial, dim)) p
        JOIN (SELECT e.* FROM irt._evidence e SEMI JOIN query_table(wanted) w USING (serial, dim)) e
            USING (point)
        WINDOW career AS (PARTITION BY p.subject_index ORDER BY point)
    ),
    _ratios AS (
        SELECT *, regr_slope(step, gradient) OVER (PARTITION BY term_order) / sds AS ratio
        FROM _steps WHERE step IS NOT NULL
    )
SELECT point, CASE WHEN isfinite(ratio) AND ratio > 0 THEN (sqrt(ratio * ratio + 4) - ratio) / 2
    ELSE 0 END AS correlation
FROM _ratios SEMI JOIN query_table(wanted) w USING (subject_index)
{else} SELECT 0 AS point, 0e0 AS correlation WHERE false {end};

-- One line for each term that two subjects share: how far `a` lies above `b`. With `term_b`, `b`
-- is taken in that term, and may be `a` itself.
CREATE OR REPLACE MACRO irt.compare(
    m, a, b, version := NULL, as_of := NULL, dim := 1, term := NULL, term_b := NULL
) AS TABLE
WITH
    _fit AS MATERIALIZED (FROM irt._find(
        m, version, as_of, irt._one(dim), '{stamp}', term, given := a, also := b, pair_of := 'term',
        pair_a := term_b, kinds := ['scale', 'types'], resolve := true
    )),
    _all_terms AS MATERIALIZED (SELECT f.* REPLACE (NULL::VARCHAR AS term) FROM _fit f),
    _pair AS MATERIALIZED (
        SELECT x.subject_index AS first, y.subject_index AS second
        FROM irt._subject('_fit', 1) x, irt._subject('_fit', 2) y
    ),
    _both AS MATERIALIZED (
        SELECT point, p.subject, p.name, p.term, p.dim, term_order, subject_index, theta, sd, s.*
        FROM irt._points('_all_terms') p, _pair s
        WHERE p.subject_index IN (s.first, s.second)
    ),
    _met AS MATERIALIZED (
        SELECT
            x.subject AS key_a, y.subject AS key_b, x.name AS name_a, y.name AS name_b, x.term,
            y.term AS other_term, x.term_order, x.point AS point_a, y.point AS point_b,
            x.theta - y.theta AS difference, x.sd AS sd_a, y.sd AS sd_b
        FROM _both x JOIN _fit f ON true
        JOIN _both y ON y.term IS NOT DISTINCT FROM coalesce(f.pair[1], x.term)
        WHERE x.subject_index = x.first AND y.subject_index = y.second
            AND (f.term IS NULL OR x.term = f.term)
    ),
    _checked AS MATERIALIZED (
        SELECT CASE
            WHEN f.pair[1] IS NOT NULL AND NOT f.dynamic THEN error(
                'This model is static, so a subject has one score for all terms. Fit it with a '
                || 'walk_variance to compare terms.')
            WHEN EXISTS (FROM _met) THEN f.serial
            WHEN f.pair[1] IS NOT NULL THEN error(concat(
                'The subject ''', f.given[1], ''' lacks the term ', f.term, ', or ''', f.given[2],
                ''' the term ', f.pair[1], '. See their trajectories.'))
            ELSE error(concat(
                'The subjects ''', f.given[1], ''' and ''', f.given[2], ''' share no ',
                coalesce('term ' || f.term, 'term'), '. See their trajectories.'))
        END AS serial
        FROM _fit f
    ),
    _career AS MATERIALIZED (
        SELECT f.serial, f.dim, s.first AS subject_index FROM _fit f, _pair s
        WHERE s.first = s.second AND f.dynamic AND NOT f.draws_stored
    ),
    -- Without draws, only the terms of one career are taken to err together.
    _normal AS (
        SELECT t.point_a, sqrt(greatest(sd_a * sd_a + sd_b * sd_b - 2 * sd_a * sd_b * coalesce(
            product(c.correlation), (t.point_a = t.point_b)::DOUBLE), 0)) AS sd
        FROM _met t LEFT JOIN irt._career_correlations('_career') c
            ON c.point > least(point_a, point_b) AND c.point <= greatest(point_a, point_b)
        GROUP BY t.point_a, t.point_b, sd_a, sd_b
    ),
    _drawn AS MATERIALIZED (
        SELECT d.point, d.draw, d.theta::DOUBLE AS theta
        FROM irt._stored_draws('_checked') d SEMI JOIN _both p USING (point, dim)
    ),
    _joint AS (
        SELECT
            t.point_a, stddev_samp(x.theta - y.theta) AS sd,
            quantile_cont(x.theta - y.theta, [0.025, 0.975]) AS bounds,
            avg((x.theta > y.theta)::DOUBLE) AS p_greater
        FROM _met t
        JOIN _drawn x ON x.point = t.point_a
        JOIN _drawn y ON y.point = t.point_b AND y.draw = x.draw
        GROUP BY t.point_a
    )
SELECT
    t.key_a AS a, t.key_b AS b, t.name_a, t.name_b, t.term, t.difference,
    coalesce(j.sd, n.sd) AS sd,
    coalesce(j.bounds[1], t.difference - irt._margin(n.sd)) AS lower,
    coalesce(j.bounds[2], t.difference + irt._margin(n.sd)) AS upper,
    coalesce(j.p_greater, irt._normal_cdf(t.difference / nullif(n.sd, 0)), 0) AS p_greater,
    t.other_term AS term_b, irt._term_number(t.term) AS term_number,
    irt._term_date(t.term) AS term_date
FROM _met t JOIN _normal n USING (point_a) LEFT JOIN _joint j USING (point_a)
ORDER BY t.term_order;
