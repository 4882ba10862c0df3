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

-- The lines of `_item_parameters`: all, or that of the fit's second `given`, or an error.
CREATE OR REPLACE MACRO irt._items_of(fit) AS TABLE
WITH
    _matching AS MATERIALIZED (
        SELECT i.* FROM irt._item_parameters i JOIN query_table(fit) f USING (serial)
        WHERE f.given[2] IS NULL OR i.item = f.given[2]
    ),
    _link AS MATERIALIZED (
        SELECT CASE WHEN (SELECT count(*) FROM _matching) > 0 THEN f.link = 'logit'
            ELSE error(concat(
                'This version has no item ''', f.given[2], '''. Give a key from its items; ',
                'the table dropped lists those left out.')) END AS is_logit
        FROM query_table(fit) f
    )
FROM _matching, _link;

-- The version's votes, which an export lacks.
CREATE OR REPLACE MACRO irt._votes_of(fit) AS TABLE
WITH _own AS MATERIALIZED (
    SELECT irt._unless_export(f.serial, f.is_export, 'votes') AS serial FROM query_table(fit) f
)
SELECT v.point, v.answer FROM irt._votes v SEMI JOIN _own f USING (serial);

-- The chance of each level, lowest first, where the noise is `widened` by that factor.
CREATE OR REPLACE MACRO irt._chances(is_logit, predictor, thresholds, widened) AS list_transform(
    [list_transform(thresholds, lambda tau: CASE
        WHEN is_logit THEN 1 / (1 + exp(least((tau - predictor) / widened, 700)))
        ELSE irt._normal_cdf((predictor - tau) / widened)
    END)],
    lambda tails: list_transform(
        list_append(tails, 0), lambda tail, k: greatest(coalesce(tails[k - 1], 1) - tail, 0))
)[1];

-- `votes` has the predictor's posterior `mean` and `variance`, and a guess at its `centre` and
-- `spread` without the vote. Improves the guess, by dividing out the Gaussian that the vote adds
-- to it. This is a step of expectation propagation, run backwards.
CREATE OR REPLACE MACRO irt._peeled(votes) AS TABLE
WITH
    _widened AS (
        SELECT
            *, irt._widening(is_logit, spread) AS width, centre / width AS eta,
            low_cut / width AS below, high_cut / width AS above
        FROM query_table(votes)
    ),
    _sites AS (
        SELECT
            *, curvature / (width * width) AS bend, greatest(1 - spread * bend, 0.1e0) AS slack,
            variance / greatest(1 - variance * bend / slack, 0.25e0) AS wider
        FROM irt._likelihood('_widened')
    )
SELECT
    point, answer, is_logit, low_cut, high_cut, mean, variance, wider AS spread,
    mean - wider * (gradient / width + bend * (centre - mean)) / slack AS centre
FROM _sites;

-- One line a vote, of the subject and the item that the fit is given, if any. `chances`, `log_p`,
-- the predictor `centre` and the subject's `place` on the fit's `dim` all leave the vote out.
-- Like records get places that differ slightly with the vote, so the edge of a bin could part yes
-- from no. `blur` and `place_blur`, which are smaller than the places' errors, mix them again.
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
    -- The predictor's variance is the dot product of a subject's `moments` and an item's `doubts`.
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
    _doubted AS (
        SELECT *, list_concat(
            list_transform(range(d * d), lambda c: covariance[c // d * side + c % d + 1]::DOUBLE),
            list_transform(range(d), lambda a:
                -2 * list_avg(covariance[a * side + d + 1:a * side + d + steps])),
            [list_avg(list_transform(range(d, d + steps), lambda a:
                list_avg(covariance[a * side + d + 1:a * side + d + steps])))],
            list_transform(slopes, lambda b, a: b * b + covariance[(a - 1) * side + a])
        ) AS doubts, unnest(range(steps + 1)) AS level
        FROM _shaped
    ),
    _answers AS MATERIALIZED (
        SELECT
            (first_answer + level)::INTEGER AS answer, item_index, level::INTEGER AS level,
            is_logit, slopes, thresholds, doubts, coalesce(thresholds[level], -1e4) AS low_cut,
            coalesce(thresholds[level + 1], 1e4) AS high_cut, coalesce(f.dim, 1) AS axis,
            usual_sds[axis] AS usual_sd,
            sqrt(list_sum(list_transform(slopes, lambda b, a: (b * usual_sds[a]) ** 2))) AS usual
        FROM _doubted, _typical, query_table(fit) f
    ),
    _fitted AS (
        SELECT
            point, answer, is_logit, low_cut, high_cut, list_dot_product(slopes, thetas) AS mean,
            greatest(list_dot_product(doubts, moments), 1e-12) AS variance, mean AS centre,
            variance AS spread
        FROM irt._votes_of(fit) JOIN _subjects USING (point) JOIN _answers USING (answer)
    ),
    _once AS (FROM irt._peeled('_fitted')),
    _twice AS (FROM irt._peeled('_once')),
    _thrice AS (FROM irt._peeled('_twice')),
    _left_out AS (
        SELECT
            point, item_index, level, weight, centre, thresholds, v.is_logit,
            irt._widening(v.is_logit, spread) AS width, centre / width AS eta,
            v.low_cut / width AS below, v.high_cut / width AS above,
            thetas[axis] + slopes[axis] * variances[axis] * (centre - mean) / variance AS place,
            (point * 0.6180339887498949e0) % 1 - 0.5e0 AS offcut, offcut * usual AS blur,
            offcut * usual_sd AS place_blur
        FROM _thrice v JOIN _subjects USING (point) JOIN _answers USING (answer)
    )
SELECT
    point, item_index, level, weight, centre, place, blur, place_blur, log_p, width,
    irt._chances(is_logit, centre, thresholds, width) AS chances
FROM irt._likelihood('_left_out');

-- The lines of `_residuals`, with the `residual` of the level and its `variance`.
CREATE OR REPLACE MACRO irt._deviations(fit) AS TABLE
WITH _means AS (
    SELECT *, list_sum(list_transform(chances, lambda p, k: p * (k - 1))) AS mean_level
    FROM irt._residuals(fit)
)
SELECT *, level - mean_level AS residual, greatest(
    list_sum(list_transform(chances, lambda p, k: p * (k - 1) * (k - 1))) - mean_level * mean_level,
    1e-6) AS variance
FROM _means;
