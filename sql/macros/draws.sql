-- One round of a 32-bit hash. Plain integer arithmetic gives the same in every DuckDB version,
-- which `hash` and `random` do not promise.
CREATE OR REPLACE MACRO irt._mixed(x) AS (xor(x, x >> 15) * 1935289751) & 4294967295;

-- Up to `most` independent normals for `points`, where the fit stores no draws. A value depends on
-- its point, dimension and draw alone.
CREATE OR REPLACE MACRO irt._simulated(fit, points, most) AS TABLE
SELECT * EXCLUDE (seed, bits) REPLACE (
    theta + sd * sqrt(-2 * ln(((bits >> 12) + 0.5e0) / 1048576))
        * cos(pi() * ((xor(bits, bits >> 16) & 4095) + 0.5e0) / 4096) AS theta)
FROM (
    SELECT * REPLACE (irt._mixed(bits) AS bits)
    FROM (
        SELECT * REPLACE (irt._mixed(irt._mixed(bits)) AS bits)
        FROM (
            SELECT *, (seed + draw * 2654435769) & 4294967295 AS bits
            FROM (
                SELECT
                    p.*, irt._mixed((p.point * 2246822519 + p.dim * 3266489917) & 4294967295) AS seed,
                    unnest(range(1, least(f.n_draws, most) + 1))::INTEGER AS draw
                FROM query_table(points) p, query_table(fit) f
                WHERE NOT f.draws_stored
            )
        )
    )
);

-- Each line of `points` (`point, dim, theta, sd` and any more) once for each `draw`, with that as its
-- `theta`. They are the stored draws, or else those above.
CREATE OR REPLACE MACRO irt._sample(fit, points, most) AS TABLE
{if draws}
WITH _with_draws AS (SELECT p.* FROM query_table(points) p, query_table(fit) f WHERE f.draws_stored)
SELECT p.* REPLACE (d.theta::DOUBLE AS theta), d.draw
FROM irt._stored_draws(fit) d JOIN irt._as_small('_with_draws') p USING (point, dim)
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
        SELECT p.point, p.dim, p.theta, p.sd, p.subject, p.term FROM irt._points_of('_fit', true) p
    )
SELECT
    d.subject, d.term, d.dim, (d.draw - 1) // (f.n_draws // f.n_chains) + 1 AS chain,
    d.draw, d.theta
FROM irt._sample('_fit', '_chosen', NULL) d, _fit f;
