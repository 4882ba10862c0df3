-- One round of a 32-bit hash. Plain integer arithmetic gives the same in every DuckDB version,
-- which `hash` and `random` do not promise.
CREATE OR REPLACE MACRO irt._mixed(x) AS (xor(x, x >> 15) * 1935289751) & 4294967295;

-- Up to `most` independent normals for `points`, where the fit stores no draws. A value depends on
-- its point, dimension and draw alone.
CREATE OR REPLACE MACRO irt._simulated(fit, points, most) AS TABLE
SELECT
    grp, point, weight, draw::INTEGER AS draw,
    theta + sd * sqrt(-2 * ln(((bits >> 12) + 0.5e0) / 1048576))
        * cos(pi() * ((xor(bits, bits >> 16) & 4095) + 0.5e0) / 4096) AS theta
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

-- Draws for `points`, which has `grp, point, dim, theta, sd, weight`: the stored ones, or else those.
CREATE OR REPLACE MACRO irt._sample(fit, points, most) AS TABLE
{if draws}
SELECT p.grp, p.point, p.weight, d.draw, d.theta::DOUBLE AS theta
FROM irt._stored_draws(fit) d JOIN query_table(points) p USING (point, dim)
{if no_draws} UNION ALL FROM irt._simulated(fit, points, most) {end}
{else} FROM irt._simulated(fit, points, most) {end};

-- One line for each line of `scores` and draw. `draw` counts through all chains.
CREATE OR REPLACE MACRO irt.draws(
    m, version := NULL, as_of := NULL, dim := 1, term := NULL, subject := NULL
) AS TABLE
WITH
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, dim, '{stamp}', term, given := subject,
            kinds := ['scale', 'types'], resolve := true)
    ),
    _chosen AS MATERIALIZED (
        SELECT p.dim AS grp, p.point, p.dim, p.theta, p.sd, p.weight, p.subject, p.term
        FROM irt._points_of('_fit', true) p
    )
SELECT
    p.subject, p.term, p.dim, (d.draw - 1) // (f.n_draws // f.n_chains) + 1 AS chain,
    d.draw, d.theta
FROM irt._sample('_fit', '_chosen', NULL) d JOIN _chosen p USING (grp, point), _fit f;
