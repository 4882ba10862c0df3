-- The ideal points of groups, free of the shrinkage in their scores: see docs/methods.md.
--
-- `members` has a line for every row of one dimension that has votes, whatever the filters keep,
-- since the scale is that of all of them. Its columns are `grp` (an integer), `point,
-- subject_index, term_order, dim, theta, sd, n_votes, weight` (NULL without survey weights), and
-- those that `_with_evidence` adds.

CREATE OR REPLACE MACRO irt._both_sums(a, b, x) AS [sum(a * x), sum(b * x)];

-- Each group's moments on the fit's scale: one line with survey weights, where there are any, and
-- one without. `mean` and `variance` are those of its members' ideal points, and `mean_error` and
-- `variance_error` their posterior variances.
--
-- They average two posteriors: the fit's own, and that in which the group's own normal replaces
-- the prior. The second has the `trust` x^2 / (1 + x^2), where x is n - 1 times a typical member's
-- posterior variance. That is the squared ratio of the shrinkage that a mean of one SD would suffer
-- to its error. So a subject alone keeps its score, and a chamber nearly so. A trust under a
-- thousandth is none. Where all had one normal prior, and the groups explain the share B of the
-- variance, a hierarchical model shrinks a group's mean 1 + (n - 1) B times less than that prior
-- did. That raises the trust of a court's two wings. `trust_by_size` is the trust without it.
CREATE OR REPLACE MACRO irt._group_moments(fit, members) AS TABLE
WITH
    -- A static score that is repeated for each term counts once toward the scale.
    {if pooled}
    _repeats AS MATERIALIZED (
        SELECT t.point, 1 / count(*) AS share FROM irt.term_labels t
        SEMI JOIN query_table(fit) f
            ON t.serial = CASE WHEN f.by_term AND NOT f.dynamic THEN f.serial END
        GROUP BY t.point HAVING count(*) > 1
    ),
    {end}
    _bins_of_noise AS (
        SELECT
            grp, avg(noise) AS noise, count(*) AS n, sum(n_votes) AS n_votes,
            sum(ln(own_sd + 1e-9)) AS logs, bool_and(has_one_prior) AS has_one_prior,
            sum(share * theta * v) AS xv,
            -- Each sum is without the weights, and then with them.
            irt._both_sums(share, weight, 1e0) AS w, [sum(share), sum(weight * weight)] AS ww,
            irt._both_sums(share, weight, location) AS wy,
            irt._both_sums(share, weight, location * location) AS wyy,
            irt._both_sums(share, weight, theta) AS wx,
            irt._both_sums(share, weight, theta * theta) AS wxx,
            irt._both_sums(share, weight, v) AS wv, [sum(v), sum(weight * weight * v)] AS wwv
        FROM (
            SELECT
                grp, noise, location, theta, n_votes, has_one_prior, own_sd, own_sd * own_sd AS v,
                coalesce(m.weight, 1) AS weight,
                {if pooled} coalesce(r.share, 1) {else} 1e0 {end} AS share
            FROM query_table(members) m {if pooled} LEFT JOIN _repeats r USING (point) {end}
        )
        GROUP BY grp, round(10 * ln(noise)), round(3 * location / sqrt(noise))
    ),
    _sided AS MATERIALIZED (
        SELECT
            grp, unnest([false, true]) AS is_weighted, noise, n, n_votes, logs, has_one_prior, xv,
            unnest(w) AS w, unnest(ww) AS ww, unnest(wwv) AS wwv, unnest(wy) AS wy,
            unnest(wyy) AS wyy, unnest(wx) AS wx, unnest(wxx) AS wxx, unnest(wv) AS wv
        FROM _bins_of_noise
    ),
    -- A subject's terms count as one observation, since they are far from independent. This is
    -- what that adds to the sums of squares of the weights and of the errors.
    {if dynamic or pooled}
    _cross_products AS (
        SELECT grp, sum(weights) AS weights, sum(weighted) AS weighted, sum(plain) AS plain
        FROM (
            SELECT
                grp, sum(w) ** 2 - sum(w * w) AS weights, sum(s) ** 2 - sum(s * s) AS plain,
                sum(w * s) ** 2 - sum(w * w * s * s) AS weighted
            FROM (
                SELECT grp, m.subject_index, coalesce(m.weight, 1) AS w, m.own_sd::DOUBLE AS s
                FROM query_table(members) m, query_table(fit) f
                WHERE f.dynamic {if pooled} OR m.point IN (SELECT point FROM _repeats) {end}
            )
            GROUP BY grp, subject_index
        )
        GROUP BY grp
    ),
    {end}
    _sums AS (
        SELECT
            grp, is_weighted, sum(n)::BIGINT AS n, sum(n_votes)::DOUBLE AS n_votes, sum(logs) AS logs,
            bool_and(has_one_prior) AS has_one_prior, sum(xv) AS xv, sum(ww) AS squares,
            sum(wwv) AS errors, nullif(sum(w), 0) AS total, sum(wx) AS wx, sum(wv) AS wv,
            sum(wxx) AS wxx
        FROM _sided GROUP BY grp, is_weighted
    ),
    _totals AS MATERIALIZED (
        SELECT
            grp, is_weighted, n, n_votes, has_one_prior, xv, total,
            exp(2 * logs / n) AS typical_noise, total * total / squares AS n_rows,
            wx / total AS own_mean, wv / total AS own_noise,
            greatest(wxx / total - own_mean * own_mean, 0) + own_noise + 1e-12 AS own_variance,
            (errors {if dynamic or pooled}
                + coalesce(CASE WHEN is_weighted THEN c.weighted ELSE c.plain END, 0) {end}
            ) / CASE WHEN is_weighted THEN total ELSE n END ** 2 AS own_error,
            max(total * total / (squares {if dynamic or pooled} + coalesce(c.weights, 0) {end}))
                FILTER (is_weighted) OVER (PARTITION BY grp) AS n_effective
        FROM _sums {if dynamic or pooled} LEFT JOIN _cross_products c USING (grp) {end}
    ),
    -- B is 1 less the ratio of the two mean squares, as in an adjusted R^2.
    _between AS (
        SELECT greatest(1 - within * (size - 1) / greatest(size - n_groups, 1e-9)
            / (within + square - middle * middle / size), 0) AS explained
        FROM (
            SELECT
                sum(total) AS size, count(*) AS n_groups, sum(total * own_variance) AS within,
                sum(total * own_mean) AS middle, sum(total * own_mean * own_mean) AS square
            FROM _totals WHERE NOT is_weighted
        )
    ),
    _own AS MATERIALIZED (
        SELECT
            *, CASE WHEN x > 0.03 THEN x * x / (1 + x * x) ELSE 0 END AS trust_by_size,
            CASE WHEN x > 0.03 THEN 1 - 1 / (1 + x * x)
                / (1 + has_one_prior::DOUBLE * (n_effective - 1) * explained) ELSE 0 END AS trust
        FROM (
            SELECT t.*, p.variance AS unit, greatest(n_effective - 1, 0) * typical_noise / unit AS x
            FROM _totals t, irt._population(fit) p
        ), _between
    ),
    _starts AS MATERIALIZED (
        SELECT grp, is_weighted, own_mean, own_variance, own_noise, unit, n_rows / total AS scale
        FROM _own WHERE trust > 0
    ),
    -- The weights now sum to the effective number of rows.
    _bins AS MATERIALIZED (
        SELECT
            grp, is_weighted, noise, w * scale AS w, ww * scale * scale AS ww, wy * scale AS wy,
            wyy * scale AS wyy
        FROM _sided JOIN _starts USING (grp, is_weighted)
    ),
    -- An estimate that gives a row the weight k a misses the members' own mean by a sum of
    -- k a (y - mu) - (theta - mu). The variance's error is the like sum of squares.
    _weighed AS (
        SELECT
            grp, is_weighted, mu, variance AS fitted, sum(w) AS size, sum(ww) AS ww,
            any_value(own_noise / unit) AS noise_share, any_value(1 / unit) AS from_start,
            sum(a * w) + from_start AS information, sum(a * a * w) + variance ** -2 AS second,
            sum(a * (wy - w * mu)) AS pull, sum(a * ww) AS aww, sum(a * a * ww) AS aaww,
            sum(a * (a * (wyy - mu * (2 * wy - mu * w)) - w)) AS push
        FROM (
            SELECT *, 1 / (variance + noise) AS a
            FROM irt._normal_fits('_starts', '_bins') JOIN _bins USING (grp, is_weighted)
            JOIN _starts USING (grp, is_weighted)
        )
        GROUP BY grp, is_weighted, mu, variance
    ),
    _freed AS MATERIALIZED (
        SELECT
            grp, is_weighted, mu, fitted, size, noise_share, information,
            mu + fitted * pull / size AS free_mean,
            fitted + fitted * fitted * (push - pull * pull / size) / size AS free_variance,
            (aww + from_start) / information ** 2
                + fitted * (ww / size - 2 * aww / information) / size AS free_error,
            2 * (aaww / second ** 2 + fitted * fitted * (ww / size - 2 * aaww / second) / size)
                AS free_variance_error
        FROM _weighed
    ),
    -- The shape is learned where there are enough members, and enough noise for it to matter.
    _noisy AS (
        SELECT grp, is_weighted, mu, fitted FROM _freed WHERE size >= 100 AND noise_share > 0.02
    ),
    _gains AS (
        SELECT grp, is_weighted, mean AS mean_gain, square AS square_gain
        FROM irt._mixture_fits('_noisy', '_bins')
    )
SELECT
    grp, is_weighted, n, n_votes, total, n_rows, coalesce(n_effective, 0) AS n_effective, trust,
    trust_by_size, mu, fitted, own_mean, own_variance, own_noise, own_error, xv,
    coalesce(size / (fitted * information), 0) AS amplification,
    coalesce(free_mean - own_mean, 0) + coalesce(mean_gain, 0) AS correction,
    own_mean + trust * correction AS mean,
    own_variance + coalesce(trust * (free_variance - own_variance
        + coalesce(square_gain - mean_gain * (2 * free_mean + mean_gain), 0)), 0) AS variance,
    own_error + coalesce(trust * (greatest(free_error, 0) - own_error), 0) AS mean_error,
    (1 - trust) * (4 * own_variance - 2 * own_noise) * own_error
        + coalesce(trust * greatest(free_variance_error, 0), 0) AS variance_error
FROM _own LEFT JOIN _freed USING (grp, is_weighted) LEFT JOIN _gains USING (grp, is_weighted);

-- One line a group, on the reported scale: `n`, `n_effective`, `mean`, `sd`, `mean_score`, and what
-- `_contrasts` and `_placed` need. All the groups together keep the mean and the SD that the fit
-- gave them, unweighted, which takes the map theta -> shift + stretch * theta.
CREATE OR REPLACE MACRO irt._groups(fit, members) AS TABLE
WITH
    _moments AS MATERIALIZED (FROM irt._group_moments(fit, members)),
    _plain AS MATERIALIZED (
        SELECT
            grp, total / sum(total) OVER () AS share, total, own_mean, own_variance, own_noise, xv,
            mean, variance, mean_error, variance_error, trust * amplification * correction AS moved
        FROM _moments WHERE NOT is_weighted
    ),
    _averages AS (
        SELECT
            sum(share * own_mean) AS centre, sum(share * mean) AS found_centre,
            sum(share * (own_variance + own_mean * own_mean)) - centre ** 2 AS spread,
            sum(share * (variance + mean * mean)) - found_centre ** 2 AS found_spread,
            sum(share * own_noise) AS mean_noise, sum(xv) / sum(total) AS mean_xv,
            sum(share * moved * mean) - found_centre * sum(share * moved) AS usual
        FROM _plain
    ),
    _whole AS MATERIALIZED (
        SELECT
            centre, spread, found_centre, mean_noise, usual, sqrt(spread) AS unit,
            sqrt(spread / found_spread) AS stretch, centre - stretch * found_centre AS shift,
            -- The slope of the scores' variance on the score, which lopsided items make.
            (mean_xv - centre * mean_noise) / greatest(spread - mean_noise, 0.05 * spread)
                AS noise_slope
        FROM _averages
    ),
    -- The covariance of each group's mean with the scale's centre, for each unit of its own noise.
    _pulls AS MATERIALIZED (
        SELECT
            grp, share, share * mean_error * stretch ** 2 AS covariance,
            covariance / (own_noise + 1e-18) AS per_noise,
            stretch * (mean - found_centre) / spread AS lever,
            (share * stretch ** 2 / spread) ** 2 * variance_error / 4 AS of_variance
        FROM _plain, _whole
    ),
    -- The variances of the centre and of the log unit, and their covariance.
    _scale_errors AS (
        SELECT
            sum(share * covariance) AS centre_error, sum(share * covariance * lever) AS cross_error,
            sum(share * covariance * lever * lever + of_variance) AS unit_error
        FROM _pulls
    ),
    -- The items' slopes say how much of the spread is noise. With k answers each from n subjects,
    -- the noise N has the variance 2 N^2 / (n (k - 1)), as in Feldt's (1965) error of alpha.
    _items AS (
        SELECT
            sum(total * own_noise) / sum(total) AS weighted_noise,
            2 * sum(n_rows) * greatest(sum(n_votes) / sum(n) - 1, 1) AS answers
        FROM _moments WHERE is_weighted
    ),
    _rescaled AS (
        SELECT
            * REPLACE (shift + stretch * mean AS mean, stretch ** 2 * variance AS variance),
            stretch * (mean - found_centre) / unit AS z, weighted_noise / spread AS unexplained,
            stretch ** 2 * variance / spread - 1 AS excess, trust * own_noise / unit AS blur,
            -- A row's noise was measured at its score, and applies `correction` further out.
            noise_slope / spread
                * (trust * amplification * correction * (mean - found_centre) - usual) AS lopsided
        FROM _moments, _whole, _items WHERE is_weighted
    )
SELECT
    grp, n, n_effective, mean, own_mean AS mean_score,
    CASE WHEN n_rows > 1.000000001e0 THEN sqrt(greatest(
        (variance * n_rows - (1 - trust) * own_noise) / (n_rows - 1), 0)) END AS sd,
    total, trust, trust_by_size, amplification, lopsided, mu, fitted,
    shift, stretch, centre, spread, own_error,
    stretch ** 2 * mean_error AS mean_error,
    shift + stretch * (own_mean + correction) - own_mean AS correction,
    per_noise * own_noise AS with_centre, with_centre * z / unit AS with_unit,
    centre_error, cross_error, unexplained,
    unit_error + (unexplained / greatest(1 - unexplained, 0.05)) ** 2 / answers AS unit_error,
    -- The group's means of the second and third Hermite polynomials, times its share of noise.
    blur * (z * z + excess) / sqrt(2) AS bend, blur * z * (z * z + 3 * excess) / sqrt(6) AS twist,
    trust * greatest(mean_noise - own_noise, 0) * z / unit AS sharper,
    coalesce(trust * (1 - (1 - least(own_noise / own_variance, 1)) ** 3), 0) AS unseen_skew
FROM _rescaled JOIN _pulls USING (grp), _scale_errors;

-- Each member's posterior, given its group: `theta` and `sd`, without the error that a term shares.
-- `score` and `score_sd` are as in its draws, which `gain` stretches to the new width.
CREATE OR REPLACE MACRO irt._placed(fit, members, groups) AS TABLE
WITH _normals AS (SELECT grp, trust, shift, stretch, mu, fitted FROM query_table(groups))
SELECT
    grp, point, dim, weight, shift + stretch * (theta + trust * move) AS theta,
    stretch * sqrt(variance) AS sd, theta AS score, score_sd,
    stretch * sqrt(greatest(1 + (variance - own_sd * own_sd) / (score_sd * score_sd + 1e-18), 0))
        AS gain
FROM (
    SELECT
        *, (1 - trust) * (own_sd * own_sd + trust * move * move)
            + coalesce(trust * kept * noise, 0) + 1e-18 AS variance
    FROM (
        SELECT
            grp, m.point, m.dim, m.weight, m.theta, m.own_sd, m.noise, g.trust, g.shift, g.stretch,
            CASE WHEN f.draws_stored THEN m.sd ELSE m.own_sd END AS score_sd,
            g.fitted / (g.fitted + m.noise) AS kept,
            coalesce(g.mu + kept * (m.location - g.mu) - m.theta, 0) AS move
        FROM query_table(members) m JOIN irt._as_small('_normals') g USING (grp), query_table(fit) f
    )
);

-- Draws for each line of `placed`, as by `_sample`: `grp, weight, draw, theta`.
CREATE OR REPLACE MACRO irt._placed_draws(fit, placed, most) AS TABLE
WITH _as_scored AS (
    SELECT
        grp, point, dim, weight, score AS theta, score_sd AS sd, gain,
        theta - gain * score AS origin
    FROM query_table(placed)
)
SELECT grp, weight, draw, origin + gain * theta AS theta FROM irt._sample(fit, '_as_scored', most);
