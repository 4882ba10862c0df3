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

-- `votes` has the predictor's `posterior_mean` and `posterior_variance`. Gives its cavity, the mean
-- `eta` and the `variance` without the vote, and the vote's `log_p` there. Three rounds divide out
-- the normal that the vote adds, each a step of expectation propagation run backwards. With h the
-- curvature at the cavity, that normal has the precision h / (1 - variance h). The two floors hold
-- a vote that no cavity explains to four times the posterior's variance. The rounds are a recursion
-- so that the likelihood is planned once, and a fourth only finds `log_p`.
CREATE OR REPLACE MACRO irt._cavity(votes, shapes) AS TABLE
WITH RECURSIVE _rounds AS (
    SELECT
        shape, cell, posterior_mean, posterior_variance, posterior_variance AS variance,
        posterior_mean AS eta, 0e0 AS log_p, 0 AS round
    FROM query_table(votes)
    UNION ALL
    (
        WITH
            _guesses AS (
                SELECT * EXCLUDE (log_p, thresholds)
                FROM _rounds JOIN query_table(shapes) USING (shape) WHERE round < 4
            ),
            _sites AS (
                SELECT
                    *, greatest(1 - variance * curvature, 0.1e0) AS shrinkage, posterior_variance
                        / greatest(1 - posterior_variance * curvature / shrinkage, 0.25e0) AS widened
                FROM irt._likelihood('_guesses')
            )
        SELECT
            shape, cell, posterior_mean, posterior_variance,
            CASE round WHEN 3 THEN variance ELSE widened END,
            CASE round WHEN 3 THEN eta ELSE
                posterior_mean - widened * (gradient + curvature * (eta - posterior_mean)) / shrinkage
            END, log_p, round + 1
        FROM _sites
    )
)
SELECT shape, cell, posterior_mean, eta, variance, log_p FROM _rounds WHERE round = 4;

-- Votes that are alike share one cavity. A `cell` holds the predictor's posterior to within 1/80 of
-- the widened noise's SD and 3% of its variance. That moves a probability by 0.005 at most, and by
-- 0.001 on average. A vote far on the wrong side is rare, and its small probability is quoted, so
-- its cell is 64 times finer. The last bit says which, and 23 bits above it hold the variance.
CREATE OR REPLACE MACRO irt._cell(distance, log_variance, is_rare) AS
((distance * (40 + 2520 * is_rare))::BIGINT * 8388608
    + ((log_variance + 32) * (16 + 1008 * is_rare))::BIGINT) * 2 + is_rare;

-- `cells` has a `shape` of `shapes`, which has the columns of a level, and a `cell`. Each gets what
-- its votes would have been expected to be: the predictor's `shift` and `predictor_variance`, the
-- `probabilities` and `log_p`, the level's `residual` and `variance`, and the first three moments of
-- the surprise, -log p.
CREATE OR REPLACE MACRO irt._left_out(cells, shapes) AS TABLE
WITH
    _decoded AS (
        SELECT
            *, exp(((cell >> 1) & 8388607) / (16 + 1008 * (cell & 1)) - 32) AS posterior_variance,
            (cell >> 24) / (40 + 2520 * (cell & 1)) * sqrt(1 + posterior_variance) AS posterior_mean
        FROM irt._as_small(cells)
    ),
    _cavities AS (FROM irt._cavity('_decoded', shapes)),
    _expected AS (
        SELECT
            shape, cell, level, log_p, eta - posterior_mean AS shift, variance AS predictor_variance,
            {if ordinal or logit} irt._probabilities(likelihood, link, eta, variance, thresholds, extras)
            {else} [abs(level - exp(log_p)), abs(1 - level - exp(log_p))] {end} AS probabilities
        FROM irt._as_small('_cavities') JOIN query_table(shapes) USING (shape)
    ),
    _logs AS (
        SELECT
            *, list_transform(probabilities, lambda p: -ln(p + 1e-300)) AS surprises,
            list_sum(list_transform(probabilities, lambda p, k: p * (k - 1))) AS mean_level
        FROM _expected
    )
SELECT
    shape, cell, shift, predictor_variance, probabilities, log_p, level - mean_level AS residual,
    greatest(list_sum(list_transform(probabilities, lambda p, k: p * (k - 1) * (k - 1)))
        - mean_level * mean_level, 1e-6) AS variance,
    list_position(probabilities, list_max(probabilities)) AS likeliest,
    list_dot_product(probabilities, surprises) AS m1,
    list_dot_product(probabilities, list_transform(surprises, lambda s: s * s)) AS m2,
    list_dot_product(probabilities, list_transform(surprises, lambda s: s * s * s)) AS m3
FROM _logs;

-- One line a vote, of the subject and the item that the fit is given, if any, with the columns of
-- `_left_out`. The predictor `eta` and the subject's `place` on the fit's `dim` leave the vote out too.
-- Like records get places that differ slightly with the vote, so the edge of a bin could part yes
-- from no. `jitter` and `place_jitter`, which are smaller than the places' errors, mix them again.
CREATE OR REPLACE MACRO irt._residuals(fit, sampled := NULL) AS TABLE
WITH
    _who AS MATERIALIZED (FROM irt._subject(fit, 1, true)),
    _items AS MATERIALIZED (FROM irt._items_of(fit)),
    _stored AS MATERIALIZED (
        SELECT
            p.point, p.dim, p.theta, p.sd, p.subject_index,
            {if weighted} coalesce(p.weight / max(p.weight) OVER (), 1) {else} 1e0 {end} AS weight
        FROM irt.ideal_points p SEMI JOIN query_table(fit) f USING (serial)
        WHERE irt._in_sample(p.subject, sampled)
    ),
    _typical AS MATERIALIZED (
        SELECT list(s.sd ORDER BY s.dim) AS usual_sds
        FROM (SELECT p.dim, median(p.sd) AS sd FROM _stored p GROUP BY p.dim) s
    ),
    _asked AS (FROM _stored p, _who w WHERE coalesce(p.subject_index = w.subject_index, true)),
    -- The predictor's variance is the dot product of a subject's `moments` and `item_moments`.
    {if several_dims or extras}
    _gathered AS (
        SELECT point, any_value(weight) AS weight, list_sort(list([p.dim, theta, sd])) AS own
        FROM _asked p GROUP BY point
    ),
    -- With theta normal (m, v), theta^2 - 1 has the mean m^2 + v - 1, the variance 4 m^2 v + 2 v^2,
    -- and the covariance 2 m v with theta.
    _featured AS (
        SELECT
            point, weight, own[coalesce(f.dim, 1)][2] AS own_place,
            own[coalesce(f.dim, 1)][3] ** 2 AS own_variance, CASE WHEN bends THEN list_append(own, [
                2, own_place ** 2 + own_variance - 1,
                sqrt(own_variance * (4 * own_place ** 2 + 2 * own_variance))
            ]) ELSE own END AS parts
        FROM _gathered, query_table(fit) f, (SELECT bool_or(bends) AS bends FROM _items)
    ),
    _subjects AS MATERIALIZED (
        SELECT
            point, weight, list_transform(parts, lambda part: part[2]) AS thetas, own_place,
            own_variance, list_concat(
                flatten(list_transform(
                    parts, lambda a: list_transform(parts, lambda b: a[2] * b[2]))),
                list_transform(parts, lambda part: part[2]), [1e0],
                list_transform(parts, lambda part: part[3] * part[3]),
                [4 * own_place * own_variance]
            ) AS moments
        FROM _featured
    ),
    {else}
    _subjects AS (SELECT point, weight, theta AS own_place, sd * sd AS own_variance FROM _asked),
    {end}
    _shaped AS (
        SELECT
            *, len(slopes) AS d, len(thresholds)::INTEGER AS steps,
            round(sqrt(len(covariance)))::INTEGER AS side,
            CASE WHEN bends THEN slopes[2] ELSE 0 END AS bend
        FROM _items JOIN (
            SELECT i.item_index, i.n_votes::INTEGER AS item_votes
            FROM irt.item_estimates i SEMI JOIN query_table(fit) f USING (serial) WHERE i.dim = 1
        ) USING (item_index)
    ),
    _uncertain AS (
        SELECT *, {if several_dims or extras or ordinal} list_concat(
            list_transform(range(d * d), lambda c: covariance[c // d * side + c % d + 1]::DOUBLE),
            list_transform(range(d), lambda a:
                -2 * list_avg(covariance[a * side + d + 1:a * side + d + steps])),
            [list_avg(list_transform(range(d, d + steps), lambda a:
                list_avg(covariance[a * side + d + 1:a * side + d + steps])))],
            list_transform(slopes, lambda b, a: b * b + covariance[(a - 1) * side + a]),
            [slopes[1] * bend]
        ) {else}
            [covariance[1], -2 * covariance[2], covariance[4], slopes[1] ** 2 + covariance[1]]
        {end} AS item_moments, unnest(range(steps + 1))::INTEGER AS level
        FROM _shaped
    ),
    _measured AS (
        SELECT
            first_answer + level AS answer, item_index, level, likelihood, i.link, extras, slopes,
            item_votes, steps, item_moments, thresholds[greatest(level, 1)] AS origin, bend,
            list_transform(thresholds, lambda tau: tau - origin) AS cuts,
            slopes[coalesce(f.dim, 1)] AS slope, usual_sds[coalesce(f.dim, 1)] AS usual_sd,
            {if several_dims or extras} sqrt(list_sum(list_transform(
                slopes, lambda b, a: (b * usual_sds[a]) ** 2))) {else} abs(slope * usual_sd) {end}
                AS usual
        FROM _uncertain i, _typical, query_table(fit) f
    ),
    -- Measured from the level's own threshold, like levels of all binary items have one `shape`.
    _answers AS MATERIALIZED (
        SELECT
            *, coalesce(cuts[level], -1e4) AS below, coalesce(cuts[level + 1], 1e4) AS above,
            {if ordinal or extras} dense_rank() OVER (ORDER BY level, cuts, extras)::INTEGER
            {else} level {end} AS shape
        FROM _measured
    ),
    _shapes AS MATERIALIZED (
        SELECT DISTINCT shape, likelihood, link, extras, level, cuts AS thresholds, below, above
        FROM _answers
    ),
    _joined AS (
        SELECT
            answer, item_index, level, shape, usual, usual_sd, slope, below, above, origin, item_votes, steps,
            {if several_dims or extras} bend, slopes, item_moments {else}
            item_moments[1] AS c1, item_moments[2] AS c2, item_moments[3] AS c3, item_moments[4] AS c4
            {end}
        FROM _answers
    ),
    _fitted AS (
        SELECT
            point, item_index, level, shape, weight, own_place, own_variance, usual, usual_sd, below,
            above, origin, item_votes, steps,
            {if several_dims or extras}
            slope + 2 * bend * own_place AS rate,
            list_dot_product(slopes, thetas) - origin AS distance,
            greatest(list_dot_product(item_moments, moments), 1e-12) AS spread
            {else}
            slope AS rate, slope * own_place - origin AS distance,
            greatest((c1 * own_place + c2) * own_place + c3 + c4 * own_variance, 1e-12) AS spread
            {end}
        FROM irt._votes_of(fit) JOIN _subjects USING (point)
        JOIN irt._as_small('_joined') USING (answer)
    ),
    _binned AS MATERIALIZED (
        SELECT
            point, item_index, level, shape, weight, distance + origin AS fitted_eta, own_place,
            rate * own_variance / spread AS leverage, usual, usual_sd, item_votes, steps,
            irt._cell(distance / sqrt(1 + spread), ln(spread), is_rare) AS cell
        FROM (
            SELECT *, (distance < below - 1.5e0 OR distance > above + 1.5e0)::INTEGER AS is_rare
            FROM _fitted
        )
    ),
    _cells AS (SELECT DISTINCT shape, cell FROM _binned)
SELECT
    point, item_index, item_votes, steps, level, weight, c.* EXCLUDE (shape, cell), fitted_eta + shift AS eta,
    own_place + leverage * shift AS place,
    point * 0.6180339887498949e0 - floor(point * 0.6180339887498949e0) - 0.5e0 AS uniform,
    uniform * usual AS jitter, uniform * usual_sd AS place_jitter
FROM _binned JOIN irt._left_out('_cells', '_shapes') c USING (shape, cell);
