-- What Python's `regress`, `plausible_values` and `dif` start from: one line for each row with votes,
-- with its evidence and the `parts` of these labels. `share` is 1 over the times that a static score
-- is repeated, and `coordinates` is the score in all dimensions.
CREATE OR REPLACE MACRO irt._measurements(m, version, dim, names, source, sampled) AS TABLE
WITH
    _given AS NOT MATERIALIZED (FROM irt._table_cells(source)),
    _fit AS MATERIALIZED (FROM irt._find(m, version, NULL, irt._one(dim), NULL, by_labels := names)),
    _scope AS MATERIALIZED (FROM irt._scope('_fit', (SELECT g.names FROM _given g LIMIT 1))),
    _labelled AS (
        FROM irt._points_with_parts('_scope', '_given')
        WHERE n_votes > 0 AND irt._in_sample(subject, sampled)
    ),
    _places AS (
        SELECT p.point, list(p.theta ORDER BY p.dim) AS coordinates
        FROM irt.ideal_points p SEMI JOIN _fit f USING (serial)
        WHERE irt._in_sample(p.subject, sampled) GROUP BY p.point
    ),
    _first_terms AS (
        SELECT t.point, min(t.term_order) AS first_term
        FROM irt.term_labels t SEMI JOIN _fit f USING (serial) GROUP BY t.point
    )
SELECT
    p.subject, p.term, point, p.subject_index, coalesce(p.term_order, first_term, 0) AS term_order,
    p.n_votes, coalesce(p.weight, 1) AS weight, 1 / count(*) OVER (PARTITION BY point) AS share,
    p.theta, p.own_sd::DOUBLE AS own_sd, p.location::DOUBLE AS location, p.noise::DOUBLE AS noise,
    coordinates, p.parts, f.labels, f.places, sqrt(irt._shape_error(1, 0)) AS per_bend,
    sqrt(irt._shape_error(0, 1)) AS per_twist
FROM irt._with_evidence('_scope', '_labelled') p JOIN _places USING (point)
LEFT JOIN _first_terms USING (point), _scope f
ORDER BY point, p.term_order;
