-- The medians of groups' ideal points.

-- One line for each `grp` and `draw` of `source`: the weighted `mean` and `median` of `theta`.
-- Where the weight splits exactly in half, the median lies midway, as the plain one does.
CREATE OR REPLACE MACRO irt._weighted_centres(source) AS TABLE
SELECT
    grp, draw, sum(weight * theta) / sum(weight) AS mean,
    (min(theta) FILTER (so_far >= total * 0.4999999999e0)
        + min(theta) FILTER (so_far > total * 0.5000000001e0)) / 2 AS median
FROM (
    SELECT
        grp, draw, theta, weight, sum(weight) OVER (sorted ROWS UNBOUNDED PRECEDING) AS so_far,
        sum(weight) OVER (PARTITION BY grp, draw) AS total
    FROM query_table(source) WHERE weight > 0
    WINDOW sorted AS (PARTITION BY grp, draw ORDER BY theta)
)
GROUP BY grp, draw;

-- The same, where `weight` may be NULL.
CREATE OR REPLACE MACRO irt._centres(source) AS TABLE
SELECT grp, draw, avg(theta) AS mean, median(theta) AS median
FROM query_table(source) WHERE weight IS NULL GROUP BY grp, draw
{if weighted} UNION ALL FROM irt._weighted_centres(source) {end};

-- One Newton step from `guesses` (grp, centre) to the point that is expected to halve each group,
-- with the SD of the median around it. Neither can exceed the largest SD of a member. A line of
-- `cells` stands for members of one `theta` and `sd`, with the sums of their weights and squares.
CREATE OR REPLACE MACRO irt._halving_step(cells, guesses) AS TABLE
SELECT
    grp, any_value(centre) + greatest(-max(sd), least(
        max(sd), sum(w * (0.5e0 - below)) / greatest(sum(w * density), 1e-100))) AS centre,
    least(max(sd), sqrt(sum(ww * below * (1 - below))) / greatest(sum(w * density), 1e-100))
        AS spread
FROM (
    SELECT *, irt._normal_cdf(z) AS below, exp(irt._normal_log_density(z)) / sd AS density
    FROM (
        SELECT grp, g.centre, p.sd, p.weight AS w, p.ww, (g.centre - p.theta) / p.sd AS z
        FROM query_table(cells) p JOIN query_table(guesses) g USING (grp)
    )
)
GROUP BY grp;

-- A median lies about skewness * sd / 6 from the mean. Noise hides a share of the skewness, whose
-- prior SD is 0.9: a chi-squared distribution of ten degrees of freedom has as much.
CREATE OR REPLACE MACRO irt._skew_error(sd, unseen) AS coalesce((0.9e0 * unseen * sd / 6) ** 2, 0);

-- One line for each line of `means`: `median`, `lower` and `upper`. `means` has the columns of
-- `_groups`, and those of `_contrasts` for the group's mean. `placed` comes from `_placed`.
-- Its draws lack the error of the group's own normal, which the median takes over from the mean.
CREATE OR REPLACE MACRO irt._medians(fit, placed, means) AS TABLE
WITH
    -- Draws serve where the stored ones count, and for the small groups up to a budget.
    _ways AS (
        SELECT
            g.grp, (f.draws_stored AND g.trust_by_size < 0.99)
                OR (g.n <= 500 AND sum(g.n) OVER (ORDER BY g.n) <= 10000) AS is_drawn
        FROM query_table(means) g, query_table(fit) f
    ),
    -- The members of the other groups are pooled, in cells of about a sixteenth of their SD.
    _cells AS MATERIALIZED (
        SELECT
            grp, is_drawn, any_value(p.point) AS point, any_value(p.dim) AS dim,
            CASE WHEN is_drawn THEN any_value(p.weight) ELSE sum(w) END AS weight, sum(w * w) AS ww,
            sum(w * p.theta) / sum(w) AS theta, sqrt(sum(w * p.sd * p.sd) / sum(w)) AS sd,
            any_value(p.score) AS score, any_value(p.score_sd) AS score_sd, any_value(p.gain) AS gain
        FROM (SELECT *, coalesce(weight, 1) AS w FROM query_table(placed)) p
        JOIN irt._as_small('_ways') USING (grp) WHERE w > 0
        GROUP BY grp, is_drawn, round(16 * ln(p.sd)),
            CASE WHEN is_drawn THEN p.point ELSE round(16 * p.theta / exp(round(ln(p.sd)))) END
    ),
    _few AS (FROM _cells WHERE is_drawn),
    _few_draws AS MATERIALIZED (FROM irt._placed_draws(fit, '_few', 400)),
    _many AS MATERIALIZED (SELECT *, 0 AS draw FROM _cells WHERE NOT is_drawn),
    _guess AS (SELECT grp, median AS centre FROM irt._weighted_centres('_many')),
    _closer AS (FROM irt._halving_step('_many', '_guess')),
    _found AS (
        SELECT
            grp, avg(median - mean) AS skew, var_samp(median) AS of_median,
            var_samp(mean) AS of_mean, quantile_cont(median, 0.025) - avg(median) AS below,
            quantile_cont(median, 0.975) - avg(median) AS above
        FROM irt._centres('_few_draws') GROUP BY grp
        UNION ALL
        SELECT
            grp, centre - mean, spread * spread, error, -irt._margin(spread), irt._margin(spread)
        FROM irt._halving_step('_many', '_closer') JOIN (
            SELECT
                grp, sum(weight * theta) / sum(weight) AS mean,
                sum(ww * sd * sd) / sum(weight) ** 2 AS error
            FROM _many GROUP BY grp
        ) USING (grp)
    )
SELECT
    grp, median, median + widening * least(below, 0) AS lower,
    median + widening * greatest(above, 0) AS upper
FROM (
    SELECT
        grp, below, above, estimate + skew AS median, sqrt(greatest(
            1 + (variance - of_mean + irt._skew_error(sd, unseen_skew)) / (of_median + 1e-18), 0.25
        )) AS widening
    FROM _found JOIN query_table(means) USING (grp)
);
