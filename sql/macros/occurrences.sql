-- Follows and counts, where an absent pair is a zero. Markers are filled in as in likelihoods.sql.

CREATE OR REPLACE MACRO irt._cumulant(likelihood, eta) AS CASE likelihood {each_cumulant} END;

CREATE OR REPLACE MACRO irt._occurrence_mean(likelihood, eta) AS CASE likelihood {each_mean} END;

-- One line where the fit is of follows or counts, and else none.
CREATE OR REPLACE MACRO irt._occurrence_fit(fit) AS TABLE
{if occurrences}
SELECT o.*, f.link = 'log' AS is_count
FROM irt._occurrence_fits o JOIN query_table(fit) f USING (serial)
{end};

-- For each weighted total `n` of `sums`, the list `zeros`: at each of the `nodes`, what all pairs
-- add to the log likelihood, with the intercept integrated out. A text's length says nothing of its
-- author, which leaves a multinomial. A follower's intercept has its prior, and is integrated by
-- Laplace's method from the nearest of its own nodes, to third order.
CREATE OR REPLACE MACRO irt._zero_terms(own, rates, nodes, sums) AS TABLE
{if occurrences}
WITH
    _totals AS MATERIALIZED (SELECT DISTINCT n FROM query_table(sums)),
    _pairs AS NOT MATERIALIZED (
        SELECT x.k, x.theta, r.weight, r.level + x.theta * (r.slope + x.theta * r.bend) AS eta
        FROM query_table(rates) r, query_table(nodes) x
    ),
    _words AS (
        SELECT list(log_sum ORDER BY k) AS log_sums FROM (
            SELECT k, ln(sum(weight * irt._cumulant('counts', eta))) AS log_sum
            FROM _pairs, (FROM query_table(own) WHERE is_count) GROUP BY k
        )
    ),
    _intercepts AS MATERIALIZED (
        SELECT
            x.k, away, h['intercept_sd'] ** -2 AS precision,
            h['intercept_mean'] + x.theta * (h['intercept_tilt'] + x.theta * h['intercept_bend'])
                + away AS intercept
        FROM (
            SELECT *, unnest(range(-12 - (8 * h['intercept_sd'])::INTEGER, 41)) / 4 AS away
            FROM (
                SELECT map(list(p.name), list(p.mean)) AS h FROM irt.hyperparameters p
                SEMI JOIN (FROM query_table(own) WHERE NOT is_count) USING (serial)
            )
        ), query_table(nodes) x
    ),
    _accounts AS (
        SELECT
            k, away, precision, intercept, sum(b) AS cumulant, sum(p) AS first,
            sum(p * (1 - p)) + precision AS second, sum(p * (1 - p) * (1 - 2 * p)) AS third
        FROM (
            SELECT
                i.*, irt._cumulant('follows', intercept + eta) AS b,
                irt._occurrence_mean('follows', intercept + eta) AS p
            FROM _pairs JOIN _intercepts i USING (k)
        )
        GROUP BY k, away, precision, intercept
    ),
    _peaks AS (
        SELECT n, k, arg_max(
            height + step * (step * (second / 2 - third * step / 6) - third / second / 2)
                - ln(second) / 2,
            height) AS zeros
        FROM (
            SELECT
                *, n * intercept - cumulant - precision * away * away / 2 AS height,
                greatest(least((n - first - precision * away) / second, 0.25), -0.25) AS step
            FROM _totals, _accounts
        )
        GROUP BY n, k
    )
SELECT n, list_transform(log_sums, lambda x: -n * x) AS zeros
FROM _totals, _words WHERE log_sums IS NOT NULL
UNION ALL SELECT n, list(zeros ORDER BY k) FROM _peaks GROUP BY n
{end};

-- `who, dim, theta, sd` against frozen items, from `cells`: a line for each `who` and `item`, with
-- its `amount`. A posterior that falls between the nodes is read off a parabola through the best.
CREATE OR REPLACE MACRO irt._occurrence_posterior(fit, cells) AS TABLE
{if occurrences}
WITH
    _own AS MATERIALIZED (
        SELECT o.*, s.prior_mean[1] AS centre, s.prior_precision[1] ** -0.5 / 10 AS spacing
        FROM irt._occurrence_fit(fit) o JOIN irt._scoring s USING (serial)
    ),
    _rates AS MATERIALIZED (
        SELECT r.*, i.item FROM (FROM irt._item_rates SEMI JOIN _own USING (serial)) r
        JOIN (FROM irt._item_parameters SEMI JOIN _own USING (serial)) i USING (item_index)
    ),
    _sums AS MATERIALIZED (
        SELECT
            who, sum(amount) AS total, sum(weight * amount) AS n,
            sum(weight * amount * slope) AS slopes, sum(weight * amount * bend) AS bends
        FROM query_table(cells) JOIN _rates USING (item) WHERE amount > 0 GROUP BY who
    ),
    _grid AS MATERIALIZED (
        SELECT k, centre + spacing * k AS theta
        FROM (SELECT *, unnest(range(-55, 56)) AS k FROM _own)
        WHERE EXISTS (FROM _sums)
    ),
    _heights AS (
        SELECT who, centre, spacing, list_transform(zeros, lambda x, k:
            (x + (centre + spacing * (k - 56)) * (slopes + (centre + spacing * (k - 56)) * bends))
                / dispersion - (k - 56) * (k - 56) / 200) AS heights
        FROM (
            SELECT *, greatest(exp(level) * least(greatest(total, shortest), longest) ** power, 1)
                AS dispersion
            FROM _sums, _own
        ) JOIN irt._zero_terms('_own', '_rates', '_grid', '_sums') USING (n)
    ),
    _tops AS (
        SELECT
            *, list_max(heights) AS top,
            least(greatest(list_position(heights, top), 2), 110) AS best,
            2 * heights[best] - heights[best - 1] - heights[best + 1] AS curvature
        FROM _heights, range(1)
    ),
    _masses AS (
        SELECT *, list_transform(heights, lambda x: exp(x - top)) AS masses FROM _tops, range(1)
    ),
    _moments AS (
        SELECT
            *, list_dot_product(masses, range(1, 112)) / list_sum(masses) AS place,
            list_dot_product(masses, [k * k FOR k IN range(1, 112)]) / list_sum(masses) AS square
        FROM _masses, range(1)
    )
SELECT
    who, 1 AS dim, centre + spacing * (CASE
        WHEN curvature > 1.5 THEN best + (heights[best + 1] - heights[best - 1]) / (2 * curvature)
        ELSE place END - 56) AS theta,
    spacing * sqrt(CASE WHEN curvature > 1.5 THEN 1 / curvature
        ELSE greatest(square - place * place, 0.5) END) AS sd
FROM _moments
{end};

-- As `score_new` gives them, from `lines` of `subject, item, latest, response`.
CREATE OR REPLACE MACRO irt._new_occurrences(fit, lines) AS TABLE
{if occurrences}
WITH
    _kind AS MATERIALIZED (
        SELECT o.serial, o.is_count, s.missing_codes
        FROM irt._occurrence_fit(fit) o JOIN irt._scoring s USING (serial)
    ),
    _known AS MATERIALIZED (
        SELECT item, codes[:2] AS codes FROM irt._item_parameters SEMI JOIN _kind USING (serial)
    ),
    _read AS (
        SELECT
            subject, item, is_count, codes IS NOT NULL AS is_known,
            irt._key(lower(trim(response))) AS code, try_cast(code AS DOUBLE) AS number, CASE
                WHEN code IS NULL OR code IN ('', 'nan') THEN 0
                WHEN is_count AND number BETWEEN 0 AND 2e9 AND number % 1 = 0 THEN number
                WHEN is_count THEN error(concat(
                    'The new votes have the response ''', response, ''', and a count is a whole ',
                    'number from 0. Give the raw counts, not shares or weights.'))
                WHEN list_contains(any_codes[2], code) THEN 1
                WHEN list_contains(any_codes[1], code) THEN 0
                ELSE error(concat(
                    'The new votes have the response code ''', response, ''', which the fit did ',
                    'not know. Recode it, or set it to NULL.'))
            END AS amount
        FROM (FROM query_table(lines), _kind) LEFT JOIN _known USING (item),
            (SELECT any_value(codes) AS any_codes FROM _known)
    ),
    _cells AS MATERIALIZED (
        SELECT
            subject AS who, item, is_known,
            CASE WHEN is_count THEN sum(amount) ELSE max(amount) END AS amount
        FROM _read GROUP BY subject, item, is_known, is_count
    ),
    _checked AS MATERIALIZED (
        SELECT CASE WHEN max(amount) > 0 AND NOT bool_or(is_known) THEN error(concat(
            'This version has none of the items of the new votes: ',
            irt._listed(list(DISTINCT item) FILTER (NOT is_known)),
            '. Spell their keys as in its items.')) ELSE true END AS is_sound
        FROM _cells
    )
SELECT who AS subject, s.theta, s.sd, n_votes, n_unknown_items
FROM (
    SELECT
        who, count(*) FILTER (is_known AND amount > 0) AS n_votes,
        count(*) FILTER (NOT is_known AND amount > 0) AS n_unknown_items
    FROM _cells, _checked WHERE is_sound GROUP BY who
) LEFT JOIN irt._occurrence_posterior(fit, '_cells') s USING (who)
{end};
