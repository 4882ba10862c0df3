-- What each vote would have been expected to be, had it been left out of the fit. A vote pulls the
-- estimates toward itself, so residuals at the estimates would make a short record look too tidy.

-- A whole number within bounds, or an error that names the `setting`.
CREATE OR REPLACE MACRO irt._whole(x, setting, lowest, highest) AS CASE
    WHEN try_cast(x AS DOUBLE) BETWEEN lowest AND highest AND try_cast(x AS DOUBLE) % 1 = 0
        THEN try_cast(x AS DOUBLE)::INTEGER
    ELSE error(concat(
        setting, ' is ', coalesce(x::VARCHAR, 'NULL'), '. Give a whole number from ', lowest,
        ' to ', highest, '.'))
END;

-- The version's votes, which an export lacks.
CREATE OR REPLACE MACRO irt._votes_of(fit) AS TABLE
WITH _own AS MATERIALIZED (
    SELECT irt._unless_export(f.serial, f.is_export, 'votes') AS serial FROM query_table(fit) f
)
FROM irt._stored_votes('_own');

-- `votes` has the predictor's `posterior_mean` and `posterior_variance`, and a guess at its cavity:
-- its mean `eta` and `variance` without the vote. Improves the guess by dividing out the normal
-- that the vote adds, which is a step of expectation propagation run backwards. With h the
-- curvature at the cavity, that normal has the precision h / (1 - variance h). The two floors hold
-- a vote that no cavity explains to four times the posterior's variance.
CREATE OR REPLACE MACRO irt._cavity(votes) AS TABLE
WITH _sites AS (
    SELECT
        *, greatest(1 - variance * curvature, 0.1e0) AS shrinkage,
        posterior_variance / greatest(1 - posterior_variance * curvature / shrinkage, 0.25e0)
            AS cavity_variance
    FROM irt._likelihood(votes)
)
SELECT
    point, answer, likelihood, link, extras, level, below, above, posterior_mean, posterior_variance,
    cavity_variance AS variance,
    posterior_mean
        - cavity_variance * (gradient + curvature * (eta - posterior_mean)) / shrinkage AS eta
FROM _sites;

-- One line a vote, of the subject and the item that the fit is given, if any. `probabilities`,
-- `log_p`, the predictor `eta` and the subject's `place` on the fit's `dim` all leave the vote out.
-- Like records get places that differ slightly with the vote, so the edge of a bin could part yes
-- from no. `jitter` and `place_jitter`, which are smaller than the places' errors, mix them again.
CREATE OR REPLACE MACRO irt._residuals(fit) AS TABLE
WITH
    _who AS MATERIALIZED (FROM irt._subject(fit, 1, true)),
    _stored AS MATERIALIZED (
        SELECT
            p.point, p.dim, p.theta, p.sd, p.subject_index,
            p.weight / max(p.weight) OVER () AS weight
        FROM irt.ideal_points p SEMI JOIN query_table(fit) f USING (serial)
    ),
    _typical AS MATERIALIZED (
        SELECT list(s.sd ORDER BY s.dim) AS usual_sds
        FROM (SELECT p.dim, median(p.sd) AS sd FROM _stored p GROUP BY p.dim) s
    ),
    _gathered AS (
        SELECT
            point, coalesce(any_value(weight), 1) AS weight,
            list_sort(list([p.dim, theta, sd])) AS parts
        FROM _stored p, _who w WHERE w.subject_index IS NULL OR p.subject_index = w.subject_index
        GROUP BY point
    ),
    -- The predictor's variance is the dot product of a subject's `moments` and `item_moments`.
    _subjects AS MATERIALIZED (
        SELECT
            point, weight, list_transform(parts, lambda part: part[2]) AS thetas,
            list_transform(parts, lambda part: part[3] * part[3]) AS variances,
            list_concat(
                flatten(list_transform(
                    parts, lambda a: list_transform(parts, lambda b: a[2] * b[2]))),
                list_transform(parts, lambda part: part[2]), [1e0],
                list_transform(parts, lambda part: part[3] * part[3])
            ) AS moments
        FROM _gathered
    ),
    _shaped AS (
        SELECT
            *, len(slopes) AS d, len(thresholds) AS steps,
            round(sqrt(len(covariance)))::INTEGER AS side
        FROM irt._items_of(fit)
    ),
    _uncertain AS (
        SELECT *, list_concat(
            list_transform(range(d * d), lambda c: covariance[c // d * side + c % d + 1]::DOUBLE),
            list_transform(range(d), lambda a:
                -2 * list_avg(covariance[a * side + d + 1:a * side + d + steps])),
            [list_avg(list_transform(range(d, d + steps), lambda a:
                list_avg(covariance[a * side + d + 1:a * side + d + steps])))],
            list_transform(slopes, lambda b, a: b * b + covariance[(a - 1) * side + a])
        ) AS item_moments, unnest(range(steps + 1)) AS level
        FROM _shaped
    ),
    _answers AS MATERIALIZED (
        SELECT
            (first_answer + level)::INTEGER AS answer, item_index, level::INTEGER AS level,
            likelihood, i.link, extras, slopes, thresholds, item_moments,
            coalesce(thresholds[level], -1e4) AS below,
            coalesce(thresholds[level + 1], 1e4) AS above, coalesce(f.dim, 1) AS axis,
            usual_sds[axis] AS usual_sd,
            sqrt(list_sum(list_transform(slopes, lambda b, a: (b * usual_sds[a]) ** 2))) AS usual
        FROM _uncertain i, _typical, query_table(fit) f
    ),
    _fitted AS (
        SELECT
            point, answer, likelihood, link, extras, level, below, above,
            list_dot_product(slopes, thetas) AS posterior_mean, posterior_mean AS eta,
            greatest(list_dot_product(item_moments, moments), 1e-12) AS posterior_variance,
            posterior_variance AS variance
        FROM irt._votes_of(fit) JOIN _subjects USING (point) JOIN _answers USING (answer)
    ),
    _once AS (FROM irt._cavity('_fitted')),
    _twice AS (FROM irt._cavity('_once')),
    _thrice AS (FROM irt._cavity('_twice')),
    _left_out AS (
        SELECT
            v.*, item_index, weight, thresholds,
            thetas[axis] + slopes[axis] * variances[axis] * (eta - posterior_mean)
                / posterior_variance AS place,
            (point * 0.6180339887498949e0) % 1 - 0.5e0 AS uniform, uniform * usual AS jitter,
            uniform * usual_sd AS place_jitter
        FROM _thrice v JOIN _subjects USING (point) JOIN _answers USING (answer)
    )
SELECT
    point, item_index, level, weight, eta, place, jitter, place_jitter, log_p,
    variance AS predictor_variance,
    irt._probabilities(likelihood, link, eta, variance, thresholds, extras) AS probabilities
FROM irt._likelihood('_left_out');

-- The lines of `_residuals`, with the `residual` of the level and its `variance`.
CREATE OR REPLACE MACRO irt._deviations(fit) AS TABLE
WITH _means AS (
    SELECT *, list_sum(list_transform(probabilities, lambda p, k: p * (k - 1))) AS mean_level
    FROM irt._residuals(fit)
)
SELECT *, level - mean_level AS residual, greatest(
    list_sum(list_transform(probabilities, lambda p, k: p * (k - 1) * (k - 1)))
        - mean_level * mean_level,
    1e-6) AS variance
FROM _means;
