-- One line a term: how far the mean of the party `right` lies above that of `left`.
-- `overlap` is the least sum, over all cuts of the scale, of the two parties' shares on the wrong
-- side: 0 where a cut separates them, and 1 where none helps.
CREATE OR REPLACE MACRO irt.polarization(
    m, "left" := NULL, "right" := NULL, version := NULL, as_of := NULL, dim := 1
) AS TABLE
WITH
    _fit AS MATERIALIZED (FROM irt._find(
        m, version, as_of, irt._one(dim), '{stamp}', by_term := true,
        given := "left", also := "right"
    )),
    _everyone AS MATERIALIZED (
        SELECT
            coalesce(p.term_order, 0) AS period, p.term, p.party, p.point, p.subject_index, p.dim,
            p.theta, p.sd, p.weight, coalesce(p.weight, 1) AS w
        FROM irt._points('_fit') p WHERE p.n_votes > 0
    ),
    _parties AS MATERIALIZED (
        SELECT
            period, any_value(term) AS term, party,
            sum(w) / sum(sum(w)) OVER in_term AS share,
            sum(w * theta) / sum(w) - sum(sum(w * theta)) OVER in_term / sum(sum(w)) OVER in_term
                AS lean,
            -- A clear lean is sizeable beside the party's own spread, and not that of a few.
            abs(lean) >= 0.3 * stddev_pop(theta) AND share >= 0.05 AS is_clear
        FROM _everyone WHERE w > 0 GROUP BY period, party
        WINDOW in_term AS (PARTITION BY period)
    ),
    _named AS MATERIALIZED (
        SELECT CASE
            WHEN len(known) < 2 THEN error(concat(
                'Polarization needs two parties, and this version has ', irt._listed(known),
                '. Name the column of parties when you fit.'))
            WHEN absent IS NOT NULL THEN error(concat(
                'This version has no party ''', absent, '''. Use two of ', irt._listed(known), '.'))
            WHEN names[1] = names[2] THEN error('left and right are one party. Give two.')
            ELSE names
        END AS names
        FROM (
            SELECT
                t.parties AS names, known,
                list_filter(t.parties, lambda x: NOT list_contains(known, x))[1] AS absent
            FROM irt._texts('_fit') t, (
                SELECT coalesce(list(DISTINCT party), []) AS known
                FROM _parties WHERE party IS NOT NULL
            )
        )
    ),
    _sides AS MATERIALIZED (
        SELECT period, any_value(term) AS term, [
            coalesce(any_value(names[1]), max((is_clear, share, -lean, party))
                FILTER (lean < 0 AND party <> coalesce(names[2], party || '.'))[4]),
            coalesce(any_value(names[2]), max((is_clear, share, lean, party))
                FILTER (lean > 0 AND party <> coalesce(names[1], party || '.'))[4])
        ] AS names
        FROM _parties, _named GROUP BY period
    ),
    -- The left party of a term is the group 2 * period, and the right one the next.
    _members AS MATERIALIZED (
        SELECT 2 * period + list_position(s.names, p.party) - 1 AS grp, p.*
        FROM _everyone p JOIN _sides s USING (period)
        WHERE list_contains(s.names, p.party)
    ),
    _means AS MATERIALIZED (FROM irt._moments('_members')),
    _shares AS MATERIALIZED (
        SELECT
            period, point, p.dim, theta,
            (2 * (grp % 2) - 1) * w / sum(w) OVER (PARTITION BY grp) AS pull
        FROM _members p WHERE w > 0
    ),
    _overlap AS (
        SELECT period, greatest(1 - max(abs(ahead)), 0) AS overlap
        FROM (
            SELECT period, sum(pull) OVER (PARTITION BY period ORDER BY theta) AS ahead
            FROM _shares
        )
        GROUP BY period
    ),
    _joint AS (
        SELECT period, var_samp(gap) AS measurement, quantile_cont(gap, [0.025, 0.975]) AS bounds
        FROM (
            SELECT s.period, sum(s.pull * d.theta) AS gap
            FROM (SELECT d.* FROM irt._theta_draws d SEMI JOIN _fit f USING (serial)) d
            JOIN _shares s USING (point, dim) GROUP BY s.period, d.draw
        )
        GROUP BY period
    )
SELECT
    s.term, s.names[1] AS "left", s.names[2] AS "right", r.mean - l.mean AS gap,
    CASE WHEN gap IS NOT NULL THEN
        coalesce(j.bounds[1], gap - irt._margin(sqrt(l.measurement + r.measurement))) END AS lower,
    CASE WHEN gap IS NOT NULL THEN
        coalesce(j.bounds[2], gap + irt._margin(sqrt(l.measurement + r.measurement))) END AS upper,
    sqrt(l.sampling + r.sampling + coalesce(j.measurement, l.measurement + r.measurement)) AS se,
    CASE WHEN gap IS NOT NULL THEN round(o.overlap, 9) END AS overlap,
    l.mean AS left_mean, r.mean AS right_mean,
    coalesce(l.n, 0) AS n_left, coalesce(r.n, 0) AS n_right, NOT f.dynamic AS pooled
FROM _sides s
CROSS JOIN _fit f
LEFT JOIN _means l ON l.grp = 2 * s.period
LEFT JOIN _means r ON r.grp = 2 * s.period + 1
LEFT JOIN _overlap o USING (period)
LEFT JOIN _joint j USING (period)
ORDER BY s.period;
