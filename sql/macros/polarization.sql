-- One line a term: how far the mean of the party `right` lies above that of `left`.
-- `overlap` is the least sum, over all cuts of the scale, of the two parties' shares on the wrong
-- side: 0 where a cut separates them, and 1 where none helps.
CREATE OR REPLACE MACRO irt.polarization(
    m, "left" := NULL, "right" := NULL, version := NULL, as_of := NULL, dim := 1
) AS TABLE
WITH
    _fit AS MATERIALIZED (FROM irt._find(
        m, version, as_of, irt._one(dim), '{stamp}', by_term := true,
        pair_of := 'party', pair_a := "left", pair_b := "right", resolve := true
    )),
    _everyone AS MATERIALIZED (
        SELECT
            coalesce(p.term_order, 0) AS period, p.term, p.party, p.point, p.subject_index,
            p.term_order, p.dim, p.theta, p.sd, p.n_votes, p.weight, coalesce(p.weight, 1) AS w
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
            WHEN names[1] = names[2] THEN error('left and right are one party. Give two.')
            ELSE names
        END AS names
        FROM (
            SELECT coalesce(list(DISTINCT party), []) AS known FROM _parties WHERE party IS NOT NULL
        ), (SELECT pair AS names FROM _fit)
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
    _keys AS MATERIALIZED (
        SELECT period, party, row_number() OVER (ORDER BY period, party) AS grp
        FROM _everyone GROUP BY period, party
    ),
    _numbered AS (
        SELECT k.grp, p.* EXCLUDE (period, term, party, w)
        FROM _everyone p JOIN _keys k
            ON p.period = k.period AND p.party IS NOT DISTINCT FROM k.party
    ),
    _members AS MATERIALIZED (FROM irt._with_evidence('_fit', '_numbered')),
    _chosen AS MATERIALIZED (
        SELECT k.period AS contrast, 2 * list_position(s.names, k.party) - 3 AS coefficient, g.*
        FROM irt._groups('_fit', '_members') g JOIN _keys k USING (grp) JOIN _sides s USING (period)
        WHERE list_contains(s.names, k.party)
    ),
    _pairs AS MATERIALIZED (
        SELECT contrast, grp, coefficient, total FROM _chosen
        QUALIFY count(mean) OVER (PARTITION BY contrast) = 2
    ),
    _places AS MATERIALIZED (FROM irt._placed('_fit', '_members', '_chosen')),
    -- The more rows, the less their overlap varies from draw to draw. `most` are simulated, and
    -- of stored ones, one in `every` is used.
    _budget AS MATERIALIZED (
        SELECT
            least(200000 // count(*) + 1, 200) AS most,
            greatest(any_value(f.n_draws * f.draws_stored::INTEGER)
                // greatest(most, 100000 // count(*)), 1) AS every
        FROM _places, _fit f
    ),
    _sides_of AS (SELECT grp, contrast, coefficient / total AS per_weight FROM _pairs),
    _overlap AS (
        SELECT contrast, avg(greatest(1 - apart, 0)) AS overlap
        FROM (
            SELECT contrast, max(abs(ahead)) AS apart
            FROM (
                SELECT contrast, draw, sum(sum(per_weight * coalesce(weight, 1))) OVER (
                    PARTITION BY contrast, draw ORDER BY round(1000 * theta) ROWS UNBOUNDED PRECEDING
                ) AS ahead
                FROM irt._placed_draws('_fit', '_places', (SELECT most FROM _budget))
                JOIN irt._as_small('_sides_of') USING (grp), _budget
                WHERE draw % every = 0
                GROUP BY contrast, draw, round(1000 * theta)
            )
            GROUP BY contrast, draw
        )
        GROUP BY contrast
    )
SELECT
    s.term, s.names[1] AS "left", s.names[2] AS "right", c.estimate AS gap, c.lower, c.upper, c.se,
    round(o.overlap, 9) AS overlap, l.mean AS left_mean, r.mean AS right_mean,
    coalesce(l.n, 0) AS n_left, coalesce(r.n, 0) AS n_right, NOT f.dynamic AS pooled,
    irt._term_number(s.term) AS term_number, irt._term_date(s.term) AS term_date
FROM _sides s
JOIN _fit f ON true
LEFT JOIN _chosen l ON l.contrast = s.period AND l.coefficient < 0
LEFT JOIN _chosen r ON r.contrast = s.period AND r.coefficient > 0
LEFT JOIN irt._contrasts('_fit', '_members', '_chosen', '_pairs') c ON c.contrast = s.period
LEFT JOIN _overlap o ON o.contrast = s.period
ORDER BY s.period;
