-- The checks that Python computes and stores beside a version, and a summary of all checks.

-- One line: the `serial` and `run` of the fit's latest stored check of that kind, or an error.
CREATE OR REPLACE MACRO irt._stored_check(fit, wanted_kind, flag) AS TABLE
SELECT f.serial, coalesce(
    (SELECT max(c.run) FROM irt._checks c WHERE c.serial = f.serial AND c.kind = wanted_kind),
    error(concat(
        'Version ', f.number, ' of the model ''', f.model, ''' has no stored ', wanted_kind,
        '. Compute it with: sqlirt check DB ', f.model, ' --version ', f.number, flag,
        ' (in Python, store.check).'))
) AS run
FROM query_table(fit) f;

-- One line for each pair of items seen together, worst first: their correlation, and the mean and
-- 95% interval of that in data replicated from the posterior.
CREATE OR REPLACE MACRO irt.item_pairs(m, version := NULL, as_of := NULL) AS TABLE
WITH
    _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, NULL, '{stamp}', by_level := true)),
    _run AS MATERIALIZED (FROM irt._stored_check('_fit', 'item_pairs', '')),
    _keys AS MATERIALIZED (
        SELECT i.item_index, i.item FROM irt._item_parameters i SEMI JOIN _run r USING (serial)
    )
SELECT
    a.item AS item_a, b.item AS item_b, p.n, p.observed::DOUBLE AS observed,
    p.expected::DOUBLE AS expected, p.lower::DOUBLE AS lower, p.upper::DOUBLE AS upper,
    p.z::DOUBLE AS z, p.outside
FROM (SELECT p.* FROM irt._item_pairs p SEMI JOIN _run r USING (serial, run)) p
JOIN _keys a ON a.item_index = p.index_a JOIN _keys b ON b.item_index = p.index_b
ORDER BY p.place;

-- One line: how well a fit without some votes predicted them. The outer join raises the error where
-- the table is empty too, since a file that DuckDB 1.4 can read does not keep MATERIALIZED.
CREATE OR REPLACE MACRO irt.held_out(m, version := NULL, as_of := NULL) AS TABLE
WITH
    _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, NULL, '{stamp}', kinds := NULL)),
    _run AS MATERIALIZED (FROM irt._stored_check('_fit', 'held_out', ''))
SELECT h.* EXCLUDE (serial, run, gain, gain_se)
FROM _run r LEFT JOIN irt._held_out_fits h USING (serial, run) WHERE r.run > 0;

-- The same for each number of dimensions, with the `gain` over one fewer.
CREATE OR REPLACE MACRO irt.dimension_gain(m, version := NULL, as_of := NULL) AS TABLE
WITH
    _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, NULL, '{stamp}')),
    _run AS MATERIALIZED (FROM irt._stored_check('_fit', 'dimension_gain', ' --dims 2'))
SELECT h.* EXCLUDE (serial, run)
FROM _run r LEFT JOIN irt._held_out_fits h USING (serial, run) WHERE r.run > 0
ORDER BY h.dims;

-- The fit's stored held-out votes, by their keys. Hidden follows and words have no levels, and
-- weigh as many as they are.
CREATE OR REPLACE MACRO irt._held_votes(fit) AS TABLE
WITH _run AS MATERIALIZED (
    SELECT irt._unless_export(r.serial, f.is_export, 'held-out votes') AS serial, r.run
    FROM irt._stored_check(fit, 'held_out', '') r, query_table(fit) f
)
SELECT
    p.subject, p.term, CASE WHEN o.serial IS NULL THEN p.weight ELSE h.level END AS weight, i.item,
    CASE WHEN o.serial IS NULL THEN i.n_levels ELSE 0 END AS n_levels, h.level, h.log_p, t.share,
    t.seed, t.converged
FROM (SELECT h.* FROM irt._held_out_votes h SEMI JOIN _run r USING (serial, run)) h
JOIN (SELECT p.* FROM irt.ideal_points p SEMI JOIN _run r USING (serial) WHERE p.dim = 1) p
    USING (point)
JOIN (SELECT i.* FROM irt.item_estimates i SEMI JOIN _run r USING (serial) WHERE i.dim = 1) i
    USING (item_index)
JOIN (SELECT t.* FROM irt._held_out_fits t SEMI JOIN _run r USING (serial, run)) t ON true
LEFT JOIN irt._occurrence_fits o ON o.serial = t.serial;

-- One line that compares two tables like `_held_votes`, on the votes that both hold.
CREATE OR REPLACE MACRO irt._paired(ours, theirs) AS TABLE
WITH
    _both AS MATERIALIZED (
        SELECT
            coalesce(x.weight, y.weight, 1) AS weight, x.log_p AS ours_p, y.log_p AS theirs_p,
            x.n_levels <> y.n_levels AS is_recoded, x.converged AND y.converged AS is_settled,
            x.seed <> y.seed OR x.share <> y.share AS is_resplit
        FROM query_table(ours) x JOIN query_table(theirs) y
            ON x.subject = y.subject AND x.item = y.item AND coalesce(x.term = y.term, true)
            AND (x.level = y.level OR x.n_levels <> y.n_levels)
    ),
    _means AS MATERIALIZED (
        SELECT
            CASE
                WHEN count(*) FILTER (weight > 0) < 2 THEN error(
                    'The two versions have no held-out votes in common. Compare versions of the '
                    || 'same subjects and items, checked with the same share and seed.')
                WHEN bool_or(is_resplit) THEN error(
                    'The two versions held out different votes. Check both with the same share '
                    || 'and seed.')
                WHEN bool_or(is_recoded) THEN error(
                    'The two versions give an item different numbers of levels, so their '
                    || 'likelihoods are of different data. Code the responses alike.')
                ELSE count(*)
            END AS n_votes, count(*) FILTER (weight > 0) AS counted, sum(weight) AS mass,
            sum(weight * ours_p) / mass AS ours_mean, sum(weight * theirs_p) / mass AS theirs_mean,
            bool_and(is_settled) AS converged
        FROM _both
    ),
    _errors AS (
        SELECT sqrt(sum((weight / mass * (ours_p - theirs_p - ours_mean + theirs_mean)) ** 2
            * counted / (counted - 1))) AS of_mean
        FROM _both, _means
    )
SELECT
    n_votes, n_votes * ours_mean AS log_likelihood, n_votes * theirs_mean AS other_log_likelihood,
    n_votes * (ours_mean - theirs_mean) AS difference, n_votes * of_mean AS se,
    CASE WHEN se > 0 THEN difference / se END AS z, converged
FROM _means, _errors;

-- One line: by how much the model predicts held-out votes better than `other` does.
CREATE OR REPLACE MACRO irt.compare_held_out(
    m, other, version := NULL, as_of := NULL, other_version := NULL
) AS TABLE
WITH
    _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, NULL, '{stamp}', kinds := NULL)),
    _rival AS MATERIALIZED (
        FROM irt._find(
            other, other_version, CASE WHEN other_version IS NULL THEN as_of END, NULL, '{stamp}',
                kinds := NULL)
    ),
    _ours AS (FROM irt._held_votes('_fit')),
    _theirs AS (FROM irt._held_votes('_rival'))
FROM irt._paired('_ours', '_theirs');

CREATE OR REPLACE MACRO irt._is_monotone(wanted) AS (
    SELECT coalesce(v.specification ->> '$.model.likelihood', 'cumulative') = 'cumulative'
        AND v.dims = 1
    FROM irt.versions v WHERE v.serial = wanted
);

-- One line for each line of `scores` with at least 20 votes: where it lies once items may bend.
CREATE OR REPLACE MACRO irt.ends_against_middle(
    m, version := NULL, as_of := NULL, dim := 1
) AS TABLE
WITH
    _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, irt._one(dim), '{stamp}',
        by_level := true)),
    _suited AS MATERIALIZED (
        SELECT * REPLACE (CASE
            WHEN irt._is_monotone(f.serial) THEN f.serial
            ELSE error(
                'ends_against_middle checks the cumulative likelihood in one dimension, and this '
                || 'version has another model. Under unfolding, items gives the shape of each item.')
        END AS serial) FROM _fit f
    ),
    _run AS MATERIALIZED (FROM irt._stored_check('_suited', 'ends_against_middle', ''))
SELECT
    p.subject, p.name, p.term, p.party, p.theta, e.percentile, p.n_votes, e.robust_theta,
    e.robust_percentile, e.z, e.flagged
FROM _run r LEFT JOIN irt._rescored e USING (serial, run)
LEFT JOIN irt._labelled('_fit') p USING (point)
WHERE coalesce(e.point, -r.run) >= 0
ORDER BY e.flagged DESC, e.z DESC, point;

-- One line a check: how many subjects, items or pairs it looked at, and how many it flagged. The
-- counts of pairs and of ends against the middle are NULL until those checks are stored.
CREATE OR REPLACE MACRO irt.check_summary(m, version := NULL, as_of := NULL) AS TABLE
WITH
    _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, 1, '{stamp}', by_level := true)),
    _each_vote AS MATERIALIZED (
        SELECT
            point, item_index, weight, residual, variance, predictor_variance, eta, jitter, log_p,
            m1, m2, m3, item_votes, steps
        FROM irt._residuals('_fit')
    ),
    _counts AS (
        SELECT
            CASE kind WHEN 'ends_against_middle' THEN 4 ELSE 1 END AS place, kind AS name,
            arg_max(n_checked, run) AS n, arg_max(n_flagged, run) AS flagged
        FROM (FROM irt._checks c SEMI JOIN _fit f USING (serial) WHERE n_checked IS NOT NULL)
        FULL JOIN (
            SELECT 'item_pairs' AS kind
            UNION ALL SELECT 'ends_against_middle' FROM _fit f WHERE irt._is_monotone(f.serial)
        ) USING (kind) GROUP BY kind
        UNION ALL
        SELECT 2, 'item_misfit', count(*), count(*) FILTER (misfit)
        FROM irt._item_misfit('_fit', '_each_vote')
        UNION ALL
        SELECT 3, 'subject_misfit', count(*), count(*) FILTER (misfit)
        FROM irt._subject_misfit('_fit', '_each_vote')
    )
SELECT c.name AS "check", c.n, c.flagged, c.flagged / nullif(c.n, 0) AS share
FROM _counts c ORDER BY c.place, c.name DESC;
