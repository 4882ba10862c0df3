-- Ranks within each `grp` of `members`, which has what `_sample` needs, and the group's size `n`.
-- Both helpers give `point, rank_lower, rank_upper, p_lowest, p_median, p_highest`.

-- From joint draws. Where n is even, the two in the middle share the median.
-- Running counts give the quantiles: `quantile_disc` takes minutes over some 40,000 points.
CREATE OR REPLACE MACRO irt._drawn_ranks(fit, members) AS TABLE
SELECT
    point, min(place) FILTER (40 * reached >= n_draws) AS rank_lower,
    min(place) FILTER (40 * reached >= 39 * n_draws) AS rank_upper,
    sum((place = 1)::DOUBLE * share) AS p_lowest,
    sum(greatest(1 - abs(place - (n + 1) / 2e0), 0) * share) AS p_median,
    sum((place = n)::DOUBLE * share) AS p_highest
FROM (
    SELECT
        grp, point, place, any_value(n_draws)::BIGINT AS n_draws,
        count(*) / any_value(n_draws) AS share,
        sum(count(*)) OVER (PARTITION BY point ORDER BY place ROWS UNBOUNDED PRECEDING) AS reached
    FROM (
        SELECT
            grp, point, row_number() OVER (PARTITION BY grp, draw ORDER BY theta, point) AS place
        FROM irt._sample(fit, members, NULL)
    ), query_table(fit)
    GROUP BY grp, point, place
)
JOIN (SELECT DISTINCT grp, n FROM query_table(members)) USING (grp)
GROUP BY point;

-- For a large group of independent normals. There the others' places barely vary, so one draw of
-- them ranks the ends of each interval, and each is the median by its density at the centre.
-- The lowest is found as the first of competing risks, on a grid over where the minimum falls.
CREATE OR REPLACE MACRO irt._crowd_ranks(fit, members) AS TABLE
{if no_draws}
WITH
    _crowd AS MATERIALIZED (SELECT grp, theta FROM irt._simulated(fit, members, 1)),
    _marks AS (
        SELECT grp, NULL AS point, theta FROM _crowd
        UNION ALL SELECT grp, point, unnest([lower, upper]) FROM query_table(members)
    ),
    _bounds AS (
        SELECT point, min(passed) + 1 AS rank_lower, max(passed) + 1 AS rank_upper
        FROM (
            SELECT point, sum((point IS NULL)::INTEGER) OVER (
                PARTITION BY grp ORDER BY theta ROWS UNBOUNDED PRECEDING)::BIGINT AS passed
            FROM _marks
        )
        WHERE point IS NOT NULL GROUP BY point
    ),
    _landmarks AS MATERIALIZED (
        SELECT
            grp, median(theta) AS centre, min(theta, 20)[-1] AS low, -max(theta, 20)[-1] AS high
        FROM _crowd GROUP BY grp
    ),
    -- The highest is the lowest of the mirror image, side -1.
    _kinds AS MATERIALIZED (
        SELECT
            grp, side, theta, sd, side * theta AS x, count(*) AS n,
            CASE WHEN side = 1 THEN low ELSE high END AS last
        FROM query_table(members) JOIN _landmarks USING (grp), (VALUES (1), (-1)) s(side)
        WHERE x - 5 * sd < last GROUP BY ALL
    ),
    _cells AS (
        SELECT
            grp, side, min(x - 5 * sd) AS first,
            (least(min(x + 5 * sd), min(last)) - first) / 32 AS width, unnest(range(32)) AS cell
        FROM _kinds GROUP BY grp, side
    ),
    _hazards AS MATERIALIZED (
        SELECT
            grp, side, theta, sd, n, cell,
            ln(irt._normal_cdf(entering) / irt._normal_cdf(leaving)) AS hazard
        FROM (
            SELECT *, (x - first - cell * width) / sd AS entering,
                greatest(entering - width / sd, -30) AS leaving
            FROM _kinds JOIN _cells USING (grp, side) WHERE leaving < 5
        )
    ),
    _chances AS (
        SELECT
            grp, side, cell, greatest(sum(n * hazard), 1e-12) AS total,
            exp(total - sum(sum(n * hazard)) OVER (PARTITION BY grp, side ORDER BY cell))
                * (1 - exp(-total)) / total AS per_hazard
        FROM _hazards GROUP BY grp, side, cell
    ),
    _extremes AS (
        SELECT
            grp, theta, sd, sum(hazard * per_hazard) FILTER (side = 1) AS p_lowest,
            sum(hazard * per_hazard) FILTER (side = -1) AS p_highest
        FROM _hazards JOIN _chances USING (grp, side, cell) GROUP BY grp, theta, sd
    ),
    _central AS (
        SELECT *, exp(irt._normal_log_density((centre - theta) / sd)) / sd + 1e-300 AS density
        FROM query_table(members) JOIN _landmarks USING (grp)
    )
SELECT
    point, least(rank_lower, n) AS rank_lower, least(rank_upper, n) AS rank_upper,
    coalesce(p_lowest, 0) AS p_lowest, density / sum(density) OVER (PARTITION BY grp) AS p_median,
    coalesce(p_highest, 0) AS p_highest
FROM _central JOIN _bounds USING (point) LEFT JOIN _extremes USING (grp, theta, sd)
{end};

-- As `scores`, ranked within the term from 1 for the lowest. A filter ranks among those it keeps.
CREATE OR REPLACE MACRO irt.ranks(
    m, version := NULL, as_of := NULL, dim := 1, term := NULL, party := NULL, ideology := NULL
) AS TABLE
WITH
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, irt._one(dim), '{stamp}', term, party, ideology,
            resolve := true)
    ),
    _ranked AS MATERIALIZED (
        SELECT
            p.subject, p.name, p.term, p.party, p.ideology, p.point, p.dim, p.theta, p.sd, p.lower,
            p.upper, coalesce(p.term_order, 0) AS grp,
            rank() OVER (PARTITION BY p.term_order ORDER BY p.theta) AS rank,
            count(*) OVER (PARTITION BY p.term_order) AS n, f.draws_stored OR n <= 2000 AS is_drawn
        FROM irt._filtered('_fit') p, _fit f
        WHERE p.n_votes > 0
    ),
    _few AS (SELECT grp, n, point, p.dim, theta, sd FROM _ranked p WHERE is_drawn),
    _many AS (SELECT grp, n, point, p.dim, theta, sd, lower, upper FROM _ranked p WHERE NOT is_drawn)
SELECT
    p.subject, p.name, p.term, p.party, p.ideology, p.theta, p.rank, r.rank_lower, r.rank_upper,
    r.p_lowest, r.p_median, r.p_highest,
    irt._term_number(p.term) AS term_number, irt._term_date(p.term) AS term_date
FROM _ranked p
JOIN (
    FROM irt._drawn_ranks('_fit', '_few')
    {if no_draws} UNION ALL FROM irt._crowd_ranks('_fit', '_many') {end}
) r USING (point)
ORDER BY p.grp, p.rank, p.point;
