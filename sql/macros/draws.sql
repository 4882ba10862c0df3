-- One round of a 32-bit hash. Plain integer arithmetic gives the same in every DuckDB version,
-- which `hash` and `random` do not promise.
CREATE OR REPLACE MACRO irt._mixed(x) AS (xor(x, x >> 15) * 1935289751) & 4294967295;

-- Draws for `points`, which has `grp, point, dim, theta, sd, weight`: the stored ones or else up to
-- `most` independent normals. A simulated value depends on its point, dimension and draw alone.
CREATE OR REPLACE MACRO irt._sample(fit, points, most) AS TABLE
SELECT p.grp, p.point, p.weight, d.draw, d.theta::DOUBLE AS theta
FROM (SELECT d.* FROM irt._theta_draws d SEMI JOIN query_table(fit) f USING (serial)) d
JOIN query_table(points) p USING (point, dim)
UNION ALL
SELECT
    grp, point, weight, draw::INTEGER,
    theta + sd * sqrt(-2 * ln(((bits >> 12) + 0.5e0) / 1048576))
        * cos(pi() * ((xor(bits, bits >> 16) & 4095) + 0.5e0) / 4096)
FROM (
    SELECT * REPLACE (irt._mixed(bits) AS bits)
    FROM (
        SELECT * REPLACE (irt._mixed(irt._mixed(bits)) AS bits)
        FROM (
            SELECT *, (seed + draw * 2654435769) & 4294967295 AS bits
            FROM (
                SELECT
                    p.grp, p.point, p.weight, p.theta, p.sd,
                    irt._mixed((p.point * 2246822519 + p.dim * 3266489917) & 4294967295) AS seed,
                    unnest(range(1, least(f.n_draws, most) + 1)) AS draw
                FROM query_table(points) p, query_table(fit) f
                WHERE NOT f.draws_stored
            )
        )
    )
);

-- One line for each line of `scores` and draw. `draw` counts through all chains.
CREATE OR REPLACE MACRO irt.draws(
    m, version := NULL, as_of := NULL, dim := 1, term := NULL, subject := NULL
) AS TABLE
WITH
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, dim, '{stamp}', term, given := subject)
    ),
    _chosen AS MATERIALIZED (
        SELECT p.dim AS grp, p.point, p.dim, p.theta, p.sd, p.weight, p.subject, p.term
        FROM irt._points_of('_fit', true) p
    )
SELECT
    p.subject, p.term, p.dim, (d.draw - 1) // (f.n_draws // f.n_chains) + 1 AS chain,
    d.draw, d.theta
FROM irt._sample('_fit', '_chosen', NULL) d JOIN _chosen p USING (grp, point), _fit f;

-- One line for each term that two subjects share: how far `a` lies above `b`.
CREATE OR REPLACE MACRO irt.compare(
    m, a, b, version := NULL, as_of := NULL, dim := 1, term := NULL
) AS TABLE
WITH
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, irt._one(dim), '{stamp}', term, given := a, also := b)
    ),
    _pair AS MATERIALIZED (
        SELECT x.subject_index AS first, y.subject_index AS second
        FROM irt._subject('_fit', 1) x, irt._subject('_fit', 2) y
    ),
    _both AS MATERIALIZED (
        FROM irt._points('_fit') p, _pair s
        WHERE p.subject_index IN (s.first, s.second)
    ),
    _met AS MATERIALIZED (
        SELECT
            x.subject AS key_a, y.subject AS key_b, x.name AS name_a, y.name AS name_b, x.term,
            x.term_order, x.point AS point_a, y.point AS point_b, x.theta - y.theta AS difference,
            CASE WHEN x.point = y.point THEN 0 ELSE sqrt(x.sd * x.sd + y.sd * y.sd) END AS sd
        FROM _both x JOIN _both y ON x.term IS NOT DISTINCT FROM y.term
        WHERE x.subject_index = x.first AND y.subject_index = y.second
    ),
    _checked AS MATERIALIZED (
        SELECT CASE WHEN EXISTS (FROM _met) THEN f.serial ELSE error(concat(
            'The subjects ''', f.given[1], ''' and ''', f.given[2], ''' share no ',
            coalesce('term ' || f.term, 'term'), '. See their trajectories.')) END AS serial
        FROM _fit f
    ),
    _drawn AS MATERIALIZED (
        SELECT d.point, d.draw, d.theta::DOUBLE AS theta
        FROM irt._theta_draws d
        SEMI JOIN _checked c USING (serial) SEMI JOIN _both p USING (point, dim)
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
    coalesce(j.sd, t.sd) AS sd,
    coalesce(j.bounds[1], t.difference - irt._margin(t.sd)) AS lower,
    coalesce(j.bounds[2], t.difference + irt._margin(t.sd)) AS upper,
    coalesce(j.p_greater, irt._normal_cdf(t.difference / nullif(t.sd, 0)), 0) AS p_greater
FROM _met t LEFT JOIN _joint j USING (point_a)
ORDER BY t.term_order;
