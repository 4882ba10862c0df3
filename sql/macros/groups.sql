-- Summaries of groups. `members` has `grp` (an integer), `point, subject_index, dim, theta, sd` and
-- `weight`, which is NULL without survey weights.

-- One line for each `grp` and `draw` of `source`: the weighted `mean` and `median` of `theta`.
-- Where the weight splits exactly in half, the median lies midway, as the plain one does.
CREATE OR REPLACE MACRO irt._centres(source) AS TABLE
SELECT grp, draw, avg(theta) AS mean, median(theta) AS median
FROM query_table(source) WHERE weight IS NULL GROUP BY grp, draw
UNION ALL
SELECT
    grp, draw, sum(weight * theta) / sum(weight),
    (min(theta) FILTER (so_far >= total * 0.4999999999e0)
        + min(theta) FILTER (so_far > total * 0.5000000001e0)) / 2
FROM (
    SELECT
        grp, draw, theta, weight, sum(weight) OVER (sorted ROWS UNBOUNDED PRECEDING) AS so_far,
        sum(weight) OVER (PARTITION BY grp, draw) AS total
    FROM query_table(source) WHERE weight > 0
    WINDOW sorted AS (PARTITION BY grp, draw ORDER BY theta)
)
GROUP BY grp, draw;

-- One line a group: `n`, `n_effective`, `mean`, `sd`, and the mean's variance from the choice of
-- subjects (`sampling`) and from their scores taken as independent (`measurement`). A subject's
-- terms count as one observation, since they are far from independent.
CREATE OR REPLACE MACRO irt._moments(members) AS TABLE
WITH
    _subjects AS (
        SELECT
            grp, count(*) AS n, sum(w) AS w, sum(w * w) AS ww, sum(w * theta) AS wx,
            sum(w * theta * theta) AS wxx, sum(w * sd) AS ws
        FROM (SELECT *, coalesce(weight, 1) AS w FROM query_table(members))
        GROUP BY grp, subject_index
    ),
    _sums AS (
        SELECT
            grp, sum(n)::BIGINT AS n, nullif(sum(w), 0) AS total, sum(ww) AS row_squares,
            sum(w * w) AS subject_squares, sum(wx) AS wx, sum(wxx) AS wxx, sum(ws * ws) AS noise
        FROM _subjects GROUP BY grp
    )
SELECT
    grp, n, coalesce(total * total / subject_squares, 0) AS n_effective, wx / total AS mean,
    CASE WHEN row_squares < 0.999999999999e0 * total * total
        THEN sqrt(greatest(wxx - wx * mean, 0) / (total - row_squares / total))
    END AS sd,
    coalesce(sd * sd / n_effective, 0) AS sampling, noise / (total * total) AS measurement
FROM _sums;

-- One Newton step from `guesses` (grp, centre) to the point that is expected to halve each group,
-- with the SD of the median around it. Neither can exceed the largest SD of a member.
CREATE OR REPLACE MACRO irt._halving_step(members, guesses) AS TABLE
SELECT
    grp, any_value(centre) + greatest(-max(sd), least(
        max(sd), sum(w * (0.5e0 - below)) / greatest(sum(w * density), 1e-100))) AS centre,
    least(max(sd), sqrt(sum(w * w * below * (1 - below))) / greatest(sum(w * density), 1e-100))
        AS spread
FROM (
    SELECT *, irt._normal_cdf(z) AS below, exp(irt._normal_log_density(z)) / sd AS density
    FROM (
        SELECT grp, g.centre, p.sd, coalesce(p.weight, 1) AS w, (g.centre - p.theta) / p.sd AS z
        FROM query_table(members) p JOIN query_table(guesses) g USING (grp)
    )
)
GROUP BY grp;

-- One line for each value of the label that the fit is `given`.
CREATE OR REPLACE MACRO irt._summary(fit) AS TABLE
WITH
    _named AS MATERIALIZED (FROM irt._label(fit)),
    _scope AS MATERIALIZED (
        SELECT f.* REPLACE (f.by_term OR l.label = 'term' AS by_term)
        FROM query_table(fit) f, _named l
    ),
    _labelled AS MATERIALIZED (
        SELECT
            CASE l.label
                WHEN 'party' THEN p.party WHEN 'ideology' THEN p.ideology WHEN 'term' THEN p.term
                WHEN 'name' THEN p.name WHEN 'subject' THEN p.subject ELSE p.attributes[l.label]
            END AS value,
            CASE WHEN l.label = 'term' THEN p.term_order END AS term_order,
            p.point, p.subject_index, p.dim, p.theta, p.sd, p.weight
        FROM irt._filtered('_scope') p, _named l
        WHERE p.n_votes > 0
    ),
    -- Without stored draws, medians are simulated for the small groups, up to a budget.
    _groups AS MATERIALIZED (
        SELECT
            g.value, any_value(g.term_order) AS term_order, row_number() OVER by_size AS grp,
            count(*) <= 500 AND sum(count(*)) OVER by_size <= 10000 AS is_small
        FROM _labelled g GROUP BY g.value
        WINDOW by_size AS (ORDER BY count(*), g.value)
    ),
    _members AS MATERIALIZED (
        SELECT g.grp, p.* EXCLUDE (value, term_order), g.is_small OR f.draws_stored AS is_drawn
        FROM _labelled p JOIN _groups g ON p.value IS NOT DISTINCT FROM g.value, query_table(fit) f
    ),
    _drawn AS (FROM _members WHERE is_drawn),
    -- Draw 0 is the scores themselves.
    _values AS MATERIALIZED (
        SELECT grp, weight, 0 AS draw, theta FROM _members
        UNION ALL SELECT grp, weight, draw, theta FROM irt._sample(fit, '_drawn', 400)
    ),
    _spread AS MATERIALIZED (
        SELECT
            grp, any_value(median) FILTER (draw = 0) AS centre,
            var_samp(mean) FILTER (draw > 0 AND f.draws_stored) AS measurement,
            quantile_cont(mean, [0.025, 0.975]) FILTER (draw > 0 AND f.draws_stored) AS means,
            quantile_cont(median, [0.025, 0.975]) FILTER (draw > 0) AS medians
        FROM irt._centres('_values'), query_table(fit) f GROUP BY grp
    ),
    _guess AS (FROM _spread WHERE medians IS NULL),
    _closer AS (FROM irt._halving_step('_members', '_guess')),
    _order AS (
        SELECT v.value, min(v.position) AS position
        FROM irt.value_labels v SEMI JOIN query_table(fit) f USING (serial)
        SEMI JOIN _named l USING (label) GROUP BY v.value
    )
SELECT
    g.value, s.n, s.mean, sqrt(s.sampling + coalesce(d.measurement, s.measurement)) AS se,
    d.centre AS median, s.sd, s.n_effective,
    coalesce(d.means[1], s.mean - irt._margin(sqrt(s.measurement))) AS mean_lower,
    coalesce(d.means[2], s.mean + irt._margin(sqrt(s.measurement))) AS mean_upper,
    least(d.centre, coalesce(d.medians[1], h.centre - irt._margin(h.spread))) AS median_lower,
    greatest(d.centre, coalesce(d.medians[2], h.centre + irt._margin(h.spread))) AS median_upper
FROM _groups g
JOIN irt._moments('_members') s USING (grp)
LEFT JOIN _spread d USING (grp)
LEFT JOIN irt._halving_step('_members', '_closer') h USING (grp)
LEFT JOIN _order o ON o.value = g.value
ORDER BY g.term_order, o.position, try_cast(g.value AS DOUBLE), g.value;

-- One line a party.
CREATE OR REPLACE MACRO irt.scores_by_party(
    m, version := NULL, as_of := NULL, dim := 1, term := NULL, ideology := NULL
) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', term, NULL, ideology, given := 'party'
))
SELECT s.value AS party, s.* EXCLUDE (value)
FROM irt._summary('_fit') s;

-- One line an ideology label.
CREATE OR REPLACE MACRO irt.scores_by_ideology(
    m, version := NULL, as_of := NULL, dim := 1, term := NULL, party := NULL
) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', term, party, given := 'ideology'
))
SELECT s.value AS ideology, s.* EXCLUDE (value)
FROM irt._summary('_fit') s;

-- One line a term. `pooled` is true where a static model repeats one score in each term.
CREATE OR REPLACE MACRO irt.scores_by_term(
    m, version := NULL, as_of := NULL, dim := 1, party := NULL, ideology := NULL
) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', NULL, party, ideology, given := 'term'
))
SELECT s.value AS term, s.* EXCLUDE (value), (SELECT NOT f.dynamic FROM _fit f) AS pooled
FROM irt._summary('_fit') s;

-- One line for each value of a stored attribute, or of any other label.
CREATE OR REPLACE MACRO irt.scores_by(
    m, attribute, version := NULL, as_of := NULL, dim := 1, term := NULL, party := NULL,
    ideology := NULL
) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', term, party, ideology, given := attribute
))
FROM irt._summary('_fit');
