-- Every probability of a response comes from here. Markers in braces are filled in from the
-- registry, by sqlirt/likelihoods/sql.py.

-- The lines of `_item_parameters` with their version's `link` and `likelihood`, and their `extras`.
CREATE OR REPLACE MACRO irt._item_values(fit) AS TABLE
WITH
    _named AS (
        SELECT v.serial, v.link, coalesce(v.specification ->> '$.model.likelihood', 'cumulative')
            AS likelihood
        FROM irt.versions v SEMI JOIN query_table(fit) f USING (serial)
    ),
    _extras AS (
        SELECT x.item_index, list(x.mean ORDER BY x.position) AS extras
        FROM irt.extra_parameters x SEMI JOIN query_table(fit) f USING (serial)
        GROUP BY x.item_index
    )
SELECT i.*, e.extras, n.link, CASE
    WHEN list_contains({likelihoods}, n.likelihood) AND list_contains({links}, n.link)
        THEN n.likelihood
    ELSE error(concat(
        'This version has the likelihood ''', n.likelihood, ''' and the link ''', n.link,
        ''', which these macros do not know. Upgrade sqlirt, and write to the store once.'))
END AS likelihood
FROM irt._item_parameters i JOIN _named n USING (serial) LEFT JOIN _extras e USING (item_index);

-- The same for all items, or for that of the fit's second `given`, or an error.
CREATE OR REPLACE MACRO irt._items_of(fit) AS TABLE
WITH
    _matching AS MATERIALIZED (
        SELECT i.* FROM irt._item_values(fit) i, query_table(fit) f
        WHERE f.given[2] IS NULL OR i.item = f.given[2]
    ),
    _checked AS MATERIALIZED (
        SELECT CASE WHEN (SELECT count(*) FROM _matching) > 0 THEN true ELSE error(concat(
            'This version has no item ''', f.given[2], '''. Give a key from its items; ',
            'the table dropped lists those left out.')) END AS is_found
        FROM query_table(fit) f
    )
SELECT m.* FROM _matching m, _checked WHERE is_found;

-- Of the response `level`, where predictor and noise fall in that level with the log probability
-- `log_q`.
CREATE OR REPLACE MACRO irt._log_probability(likelihood, log_q, level, extras) AS
CASE likelihood {each_likelihood} END;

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
    _far_end AS (
        SELECT
            * RENAME (log_f AS log_near, f_gradient AS near_gradient, f_curvature AS near_curvature),
            (below - above) / 2 - abs(distance) AS x,
            CASE WHEN above - below < 5e3 THEN link END AS end_link
        FROM irt._log_cdf('_near_end')
    ),
    -- The far end's share of F(near).
    _ratio AS (SELECT *, coalesce(exp(log_f - log_near), 0) AS lost FROM irt._log_cdf('_far_end')),
    _interval AS (
        SELECT
            *, greatest(1 - lost, 1e-300) AS kept, log_near + ln(kept) AS log_q,
            (near_gradient - coalesce(lost * f_gradient, 0)) / kept AS q_gradient,
            (near_gradient * near_gradient - near_curvature
                - coalesce(lost * (f_gradient * f_gradient - f_curvature), 0)) / kept AS q_second
        FROM _ratio
    ),
    _nudged AS (
        SELECT
            *, irt._log_probability(likelihood, log_q, level, extras) AS log_p,
            irt._log_probability(likelihood, log_q + 1e-3, level, extras) - log_p AS rise,
            irt._log_probability(likelihood, log_q - 1e-3, level, extras) - log_p AS fall
        FROM _interval
    )
-- The join with one line is a fence. Without it, DuckDB writes all the steps above into each
-- aggregate of the result, and takes seconds to plan.
SELECT
    n.*, sign(distance) * q_gradient * (rise - fall) / 2e-3 AS gradient,
    (q_gradient * q_gradient - q_second) * (rise - fall) / 2e-3
        - q_gradient * q_gradient * (rise + fall) / 1e-6 AS curvature,
    sign(distance) * (near_gradient - near_curvature / (near_gradient + 1e-300)) / 2 AS saturation
FROM _nudged n, range(1);
