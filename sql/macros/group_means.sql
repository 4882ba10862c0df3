-- Sums of groups' means, with their errors. `parts` has `contrast` (an integer), `grp` and
-- `coefficient`: a mean has one part, and a gap has two.

-- Items that were fitted under one normal prior bend a scale on which the subjects are not normal,
-- and no number of subjects mends that. This is the variance that it leaves in a contrast: see
-- `bend` and `twist` in `_groups`. The two SDs match the errors that were left in simulated surveys
-- of 3 to 24 items with skewed parties. tests/sql/test_group_truth.py guards them, on other votes.
CREATE OR REPLACE MACRO irt._shape_error(bend, twist) AS
(0.15e0 * bend) ** 2 + (0.07e0 * twist) ** 2;

-- Noisy scores set the unit for sharp ones too, as where a battery grows over waves, and a population
-- that is not normal stretches the two unequally. `sharper` is the share of noise that a group lacks,
-- times its distance from the centre. The factor matches simulated waves of 4 to 20 items.
CREATE OR REPLACE MACRO irt._unit_error(sharper) AS (0.3e0 * sharper) ** 2;

-- On long records the priors' shapes decide how much of the spread within groups is real, and so
-- how far apart the groups lie on a standard scale. In simulated chambers and courts whose items
-- and members were unlike the priors, that left a gap with a relative error of one to two times the
-- share of noise in the scores. A share past a court's is the short records' case above.
-- Part of that error is shrinkage, so what was `mended` of it does not count.
CREATE OR REPLACE MACRO irt._stretch_error(reach, unexplained, mended) AS
greatest(1.5e0 * abs(reach) * least(unexplained, 0.05e0) - abs(mended), 0) ** 2;

-- For each contrast, its variance from the errors that terms share: those `of_scores`, and those
-- that the evidence has besides.
CREATE OR REPLACE MACRO irt._shared_errors(fit, members, parts) AS TABLE
{if term_errors}
WITH
    _errors AS MATERIALIZED (
        SELECT e.* FROM irt._term_errors e SEMI JOIN query_table(fit) f USING (serial, dim)
    ),
    -- The vector (theta, 1), whose last part is 0 here.
    _coordinates AS (
        SELECT
            p.point, unnest([p.dim, CASE WHEN p.dim = 1 THEN 0 END]) AS part,
            unnest([p.theta, 1]) AS x
        FROM irt.ideal_points p SEMI JOIN (SELECT DISTINCT serial FROM _errors) USING (serial)
    ),
    -- Where a static model has such errors, each row has one term.
    _terms AS (
        SELECT t.point, t.term_order FROM irt.term_labels t
        SEMI JOIN (SELECT DISTINCT serial FROM _errors) USING (serial)
    ),
    _loadings AS (
        SELECT
            c.contrast, coalesce({if pooled} t.term_order, {end} m.term_order) AS term_order,
            coalesce(nullif(x.part, 0), f.dims + 1) AS part,
            sum(c.coefficient * coalesce(m.weight, 1) / c.total * x.x) AS loading
        FROM query_table(members) m JOIN _coordinates x USING (point)
        {if pooled} LEFT JOIN _terms t USING (point) {end}
        JOIN query_table(parts) c USING (grp), query_table(fit) f
        WHERE x.part IS NOT NULL GROUP BY ALL
    ),
    _drawn AS (
        SELECT contrast, of_evidence, sum(loading * value) AS error
        FROM _loadings JOIN _errors USING (term_order, part) GROUP BY contrast, of_evidence, draw
    )
SELECT
    contrast, avg(error * error) FILTER (NOT of_evidence) AS of_scores,
    avg(error * error) FILTER (of_evidence) AS of_evidence
FROM _drawn GROUP BY contrast
{else} SELECT NULL::UBIGINT AS contrast, 0e0 AS of_scores, 0e0 AS of_evidence WHERE false {end};

-- One line a contrast: its `estimate`, its posterior `variance`, `lower` and `upper` for these very
-- subjects, and an `se` that adds their sampling. `unshared` is the part of the variance that takes
-- the rows' errors for independent. `groups` comes from `_groups`.
CREATE OR REPLACE MACRO irt._contrasts(fit, members, groups, parts) AS TABLE
WITH
    _weighed AS MATERIALIZED (
        SELECT c.contrast, c.coefficient, g.*
        FROM query_table(parts) c JOIN query_table(groups) g USING (grp)
    ),
    _facts AS MATERIALIZED (
        SELECT
            f.serial, f.draws_stored, v.n_subjects,
            json_extract_string(v.specification, '$.model.scale') IS NOT DISTINCT FROM 'prior'
                AS is_adrift,
            -- Whether the draws alone tell of an error that many rows share.
            is_adrift OR (f.dynamic {if term_errors} AND f.serial NOT IN (
                SELECT e.serial FROM irt._term_errors e SEMI JOIN query_table(fit) USING (serial)
                WHERE NOT e.of_evidence
            ) {end}) AS needs_draws
        FROM query_table(fit) f JOIN irt.versions v USING (serial)
    ),
    _added AS (
        SELECT
            contrast, sum(coefficient * mean) AS estimate, sum(coefficient * mean_score) AS score,
            avg(trust_by_size) AS trusted, sum(coefficient)::DOUBLE AS level,
            estimate - level * centre AS reach,
            sum(coefficient ** 2 * own_error) AS independent,
            sum(coefficient ** 2 * mean_error) AS apart,
            sum(coefficient ** 2 * coalesce(sd * sd / n_effective, 0)) AS sampling,
            sum(coefficient * with_centre) AS with_centre, sum(coefficient * with_unit) AS with_unit,
            sum(coefficient * correction) AS corrected,
            sum(coefficient * correction * (trust - trust_by_size)) AS mended,
            irt._shape_error(sum(coefficient * bend), sum(coefficient * twist))
                + irt._unit_error(sum(coefficient * sharper)) + sum(coefficient * lopsided) ** 2
                AS bent,
            centre_error, cross_error, unit_error, spread, unexplained
        FROM _weighed
        GROUP BY contrast, centre, centre_error, cross_error, unit_error, spread, unexplained
        HAVING count(mean) = count(*)
    ),
    -- Standardising turns the error e of a contrast whose coefficients sum to `level`, and which
    -- lies at `reach` from the centre, into e - level * (the centre's) - reach * (the unit's).
    _sums AS MATERIALIZED (
        SELECT
            contrast, estimate, score, trusted, independent, apart, sampling, corrected,
            greatest(apart + level * (level * centre_error - 2 * with_centre)
                + reach * (reach * unit_error - 2 * with_unit + 2 * level * cross_error), 0)
                AS standardised,
            level * level * spread + reach * reach / 2 AS drift,
            bent + irt._stretch_error(reach * (1 - trusted), unexplained, mended) AS shape
        FROM _added
    ),
    _wanted AS (
        SELECT contrast, grp, c.coefficient / c.total AS factor
        FROM _weighed c JOIN _sums s USING (contrast), _facts f
        WHERE f.draws_stored AND (f.needs_draws OR s.trusted < 0.99)
    ),
    _loaded AS (
        SELECT contrast, point, m.dim, factor * coalesce(m.weight, 1) AS loading
        FROM query_table(members) m JOIN _wanted USING (grp)
    ),
    _joint AS (
        {if draws}
        SELECT contrast, var_samp(value) AS drawn, quantile_cont(value, [0.025, 0.975]) AS bounds
        FROM (
            SELECT contrast, sum(loading * d.theta) AS value
            FROM irt._stored_draws('_facts') d JOIN irt._as_small('_loaded') USING (point, dim)
            GROUP BY contrast, d.draw
        )
        GROUP BY contrast
        {else} SELECT contrast, 0e0 AS drawn, [0e0] AS bounds FROM _sums WHERE false {end}
    ),
    _variances AS (
        SELECT
            contrast, estimate, score, sampling, bounds, drawn,
            CASE WHEN drawn IS NULL THEN 0 ELSE 1 - trusted END AS by_draws,
            (1 - by_draws) * apart AS unshared,
            CASE
                WHEN needs_draws AND drawn IS NOT NULL THEN greatest(drawn - independent, 0)
                ELSE coalesce(of_scores, 0) + is_adrift::DOUBLE * drift / n_subjects
            END AS shared,
            coalesce(by_draws * drawn, 0) + (1 - by_draws) * (standardised + shared) + shape
                + trusted * (coalesce(of_evidence, 0) + (1 - trusted) * corrected ** 2) AS variance
        FROM _sums LEFT JOIN _joint USING (contrast)
        LEFT JOIN irt._shared_errors(fit, members, '_weighed') USING (contrast), _facts
    )
SELECT
    contrast, estimate, variance, unshared, sqrt(variance + sampling) AS se,
    -- As far as the draws count, so does their skew.
    estimate + coalesce(gain * (bounds[1] - score), 0) - margin AS lower,
    estimate + coalesce(gain * (bounds[2] - score), 0) + margin AS upper
FROM (
    SELECT
        *, by_draws * sqrt(variance / nullif(drawn, 0)) AS gain,
        (1 - by_draws) * irt._margin(sqrt(variance)) AS margin
    FROM _variances
);
