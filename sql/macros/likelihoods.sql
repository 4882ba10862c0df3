-- Every probability of a response comes from here. Markers in braces are filled in from the
-- registry, by sqlirt/likelihoods/sql.py.

CREATE OR REPLACE MACRO irt._unbent(k, width) AS
CASE k WHEN 0 THEN 0 WHEN 1 THEN width - 1 ELSE k - 1 END;

-- The lines of `_item_parameters` with their version's `link` and `likelihood`, and their `extras`.
-- An item that bends is a straight one in x = (theta, theta^2 - 1), so its bend becomes a second
-- slope, and moves from the last place of its covariance to the second.
CREATE OR REPLACE MACRO irt._item_values(fit) AS TABLE
WITH
    _named AS (
        SELECT n.* REPLACE (CASE
            WHEN list_contains({likelihoods}, n.likelihood) AND list_contains({links}, n.link)
                OR list_contains({occurrences}, n.likelihood) THEN n.serial
            ELSE error(concat(
                'This version has the likelihood ''', n.likelihood, ''' and the link ''', n.link,
                ''', which these macros do not know. Upgrade sqlirt, and write to the store once.'))
        END AS serial), list_contains({bent}, n.likelihood) AS bends
        FROM (
            SELECT v.serial, v.link, coalesce(v.specification ->> '$.model.likelihood', 'cumulative')
                AS likelihood
            FROM irt.versions v SEMI JOIN query_table(fit) f USING (serial)
        ) n
    ),
    _joined AS (FROM irt._item_parameters JOIN _named USING (serial))
{if extras}
SELECT * EXCLUDE (slopes, covariance, extras, width),
    CASE WHEN bends THEN list_concat(slopes, extras) ELSE slopes END AS slopes,
    CASE WHEN bends THEN list_transform(range(width * width), lambda c: covariance[
        irt._unbent(c // width, width) * width + irt._unbent(c % width, width) + 1])
    ELSE covariance END AS covariance, CASE WHEN NOT bends THEN extras END AS extras
FROM (SELECT *, round(sqrt(len(covariance)))::INTEGER AS width FROM _joined) LEFT JOIN (
    SELECT x.serial, x.item_index, list(x.mean ORDER BY x.position) AS extras
    FROM irt.extra_parameters x SEMI JOIN query_table(fit) f USING (serial) GROUP BY ALL
) USING (serial, item_index)
{else} SELECT *, NULL::DOUBLE[] AS extras FROM _joined {end};

-- What the slopes multiply at a `place`, and the predictor's derivative there along an `axis`.
CREATE OR REPLACE MACRO irt._features(place, bends) AS
{if extras} CASE WHEN bends THEN [place[1], place[1] * place[1] - 1] ELSE place END {else} place {end};

CREATE OR REPLACE MACRO irt._derivative(by_feature, place, axis, bends) AS by_feature[axis]
{if extras} + CASE WHEN bends THEN 2 * place[1] * by_feature[2] ELSE 0 END {end};

-- The same for all items, or for that of the fit's second `given`, or an error.
CREATE OR REPLACE MACRO irt._items_of(fit) AS TABLE
WITH
    _matching AS MATERIALIZED (
        SELECT i.* FROM irt._item_values(fit) i, query_table(fit) f
        WHERE f.given[2] IS NULL OR i.item = f.given[2]
    ),
    _checked AS MATERIALIZED (
        SELECT CASE WHEN n_found > 0 THEN true ELSE error(concat(
            'This version has no item ''', f.given[2], '''. Give a key from its items; ',
            'the table dropped lists those left out.')) END AS is_found
        FROM query_table(fit) f, (SELECT count(*) AS n_found FROM _matching)
    )
SELECT m.* FROM _matching m, _checked WHERE is_found;

-- Of the response `level`, where predictor and noise fall in that level with the log probability
-- `log_q`.
CREATE OR REPLACE MACRO irt._log_probability(likelihood, log_q, level, extras) AS
{if extras} CASE likelihood {each_likelihood} END {else} log_q {end};

-- Of each level, lowest first, averaged over a predictor with this `variance`.
CREATE OR REPLACE MACRO irt._probabilities(
    likelihood, link, predictor, variance, thresholds, extras
) AS list_transform(
    [list_transform(
        list_transform(thresholds, lambda tau: predictor - tau),
        lambda x: irt._cdf(link, x, variance)
    )],
    lambda tails: list_transform(
        list_transform(list_append(tails, 0), lambda tail, k:
            ln(greatest(coalesce(tails[k - 1], 1) - tail, 1e-300))),
        lambda log_q, k: exp(irt._log_probability(likelihood, log_q, k - 1, extras))
    )
)[1];

-- `votes` has `likelihood`, `link`, `extras`, the `level` chosen with the thresholds `below` and
-- `above` it, and the predictor's mean `eta` and `variance`. An open end lies at 1e4 or -1e4.
-- Adds `log_p`, and its `gradient` and negative `curvature` in eta. Its derivative in the variance
-- is (gradient^2 - curvature) / 2, by the heat equation. To first order, more variance acts as a
-- move of eta by `saturation` times as much.
-- The level is mirrored into the lower tail, where F(near) - F(far) loses no digits.
CREATE OR REPLACE MACRO irt._likelihood(votes) AS TABLE
WITH
    _near_end AS (
        SELECT
            *, (below + above) / 2 - eta AS distance, (above - below) / 2 - abs(distance) AS x,
            link AS end_link
        FROM query_table(votes)
    ),
    _near AS (
        SELECT * RENAME (log_f AS log_near, f_gradient AS near_gradient, f_curvature AS near_curvature)
        FROM irt._log_cdf('_near_end')
    ),
    {if ordinal}
    _far_end AS (
        SELECT
            *, (below - above) / 2 - abs(distance) AS x,
            CASE WHEN above - below < 5e3 THEN link END AS end_link
        FROM _near
    ),
    -- The far end's share of F(near).
    _ratio AS (
        SELECT *, coalesce(exp(log_f - log_near), 0) AS lost, greatest(1 - lost, 1e-300) AS kept
        FROM irt._log_cdf('_far_end')
    ),
    _interval AS (
        SELECT
            *, log_near + ln(kept) AS log_q,
            (near_gradient - coalesce(lost * f_gradient, 0)) / kept AS q_gradient,
            q_gradient * q_gradient - (near_gradient * near_gradient - near_curvature
                - coalesce(lost * (f_gradient * f_gradient - f_curvature), 0)) / kept AS q_curvature
        FROM _ratio
    ),
    {else}
    _interval AS (
        SELECT *, log_near AS log_q, near_gradient AS q_gradient, near_curvature AS q_curvature
        FROM _near
    ),
    {end}
    _chained AS (
        {if extras}
        SELECT
            *, sign(distance) * q_gradient * (rise - fall) / 2e-3 AS gradient,
            q_curvature * (rise - fall) / 2e-3
                - q_gradient * q_gradient * (rise + fall) / 1e-6 AS curvature
        FROM (
            SELECT
                *, irt._log_probability(likelihood, log_q, level, extras) AS log_p,
                irt._log_probability(likelihood, log_q + 1e-3, level, extras) - log_p AS rise,
                irt._log_probability(likelihood, log_q - 1e-3, level, extras) - log_p AS fall
            FROM _interval
        )
        {else}
        SELECT *, log_q AS log_p, sign(distance) * q_gradient AS gradient, q_curvature AS curvature
        FROM _interval
        {end}
    )
-- The join with one line is a fence. Without it, DuckDB writes all the steps above into each
-- aggregate of the result, and takes seconds to plan.
SELECT n.* {if several_dims},
    sign(distance) * (near_gradient - near_curvature / (near_gradient + 1e-300)) / 2 AS saturation
{end}
FROM _chained n, range(1);
