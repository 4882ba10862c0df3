-- Classes within groups, and scores within classes: see docs/methods.md.

-- For each `grp` of `cells` (`grp, a, b, x`), a positive definite matrix: its inverse, in like form.
CREATE OR REPLACE MACRO irt._inverted(cells) AS TABLE
WITH
    _augmented AS (
        SELECT grp, max(a) AS d, list(x ORDER BY a, b) AS matrix FROM (
            SELECT grp, a, b, x FROM query_table(cells)
            UNION ALL
            SELECT grp, a, b + max(a) OVER (PARTITION BY grp), (a = b)::DOUBLE FROM query_table(cells)
        )
        GROUP BY grp
    ),
    _factors AS MATERIALIZED (
        SELECT grp, d, irt._eliminated(matrix, d, 2 * d) AS factor FROM _augmented
    )
SELECT grp, a, b, list_sum(list_transform(
    range(d), lambda r: factor[r * 2 * d + d + a] * factor[r * 2 * d + d + b])) AS x
FROM query_table(cells) JOIN _factors USING (grp);

-- One line for each `grp` of `members` (`grp, w, chances`) and each two classes `a` and `b`: the
-- weighted sum `x` of the products of their chances.
CREATE OR REPLACE MACRO irt._chance_products(members) AS TABLE
SELECT grp, a, b, sum(x * y) AS x FROM (
    SELECT grp, a, x, unnest(range(1, len(chances) + 1)) AS b, unnest(chances) AS y FROM (
        SELECT
            grp, chances, unnest(range(1, len(chances) + 1)) AS a, w * unnest(chances) AS x
        FROM query_table(members)
    )
)
GROUP BY grp, a, b;

-- Memberships under other shares than the fit's. `lifts` has each new share over the old.
CREATE OR REPLACE MACRO irt._lifted(chances, lifts) AS list_transform(
    [list_dot_product(chances, lifts)],
    lambda total: list_transform(chances, lambda p, k: p * lifts[k] / total)
)[1];

-- One line a group of `points` and class. A membership leans toward everybody's shares, so each
-- group's own are fitted by EM, with the rates held fixed. Everybody's count as one more subject.
CREATE OR REPLACE MACRO irt._class_shares(scope, points) AS TABLE
WITH RECURSIVE
    _numbered AS MATERIALIZED (FROM irt._grouped(scope, points)),
    _classes AS MATERIALIZED (
        SELECT c.class, c.kind, c.share AS usual, e.common_sd
        FROM irt.classes c JOIN irt._class_errors e USING (serial, class)
        SEMI JOIN query_table(scope) f USING (serial)
    ),
    _everyone AS MATERIALIZED (
        SELECT grp, is_kept, coalesce(weight, 1) AS weight, chances
        FROM _numbered JOIN irt._chances(scope) USING (point)
    ),
    _sizes AS MATERIALIZED (
        SELECT
            grp, count(*) AS n, sum(weight) / nullif(sum(weight * weight), 0) AS unit,
            coalesce(sum(weight) * unit, 0) AS n_effective
        FROM _everyone WHERE is_kept GROUP BY grp
    ),
    -- The weights now sum to the effective size, and equal answers are one line.
    _members AS MATERIALIZED (
        SELECT grp, chances, sum(weight * unit) AS w
        FROM _everyone JOIN _sizes USING (grp) WHERE weight > 0 GROUP BY grp, chances
    ),
    _steps(grp, round, lifts, is_done) AS (
        SELECT grp, 0, ones, false FROM _sizes, (SELECT list(1e0) AS ones FROM _classes)
        UNION ALL
        SELECT
            grp, round + 1, list_transform(list_sort(list([class, lift])), lambda x: x[2]),
            round = 200 OR max(abs(lift - old) * usual * sqrt(n_effective)) < 2e-3
        FROM (
            SELECT *, (old * pull / usual + 1) / (n_effective + 1) AS lift FROM (
                SELECT grp, round, class, any_value(old) AS old, sum(p * scaled) AS pull FROM (
                    SELECT
                        grp, round, w / list_dot_product(chances, lifts) AS scaled,
                        unnest(range(1, len(chances) + 1)) AS class, unnest(chances) AS p,
                        unnest(lifts) AS old
                    FROM _steps JOIN _members USING (grp) WHERE NOT is_done
                )
                GROUP BY grp, round, class
            ) JOIN _classes USING (class) JOIN _sizes USING (grp)
        )
        GROUP BY grp, round
    ),
    _own AS (
        SELECT grp, w, irt._lifted(chances, lifts) AS chances
        FROM _members JOIN _steps USING (grp) WHERE is_done
    ),
    _products AS MATERIALIZED (FROM irt._chance_products('_own')),
    _information AS MATERIALIZED (
        SELECT grp, a, b, x + (a = b)::DOUBLE * usual AS x FROM _products JOIN _classes ON class = a
    ),
    -- An error in the rates moves those who are unsure of a class, so a group has its part of them.
    _doubts AS (
        SELECT class, weighted_avg(p * (1 - p), weight) AS usual_doubt FROM (
            SELECT weight, unnest(range(1, len(chances) + 1)) AS class, unnest(chances) AS p
            FROM _everyone
        )
        GROUP BY class
    ),
    _found AS (
        SELECT
            grp, a AS class, sum(x) AS mass, coalesce(sum(x) FILTER (a <> b), 0) AS doubt
        FROM _products GROUP BY grp, a
    )
SELECT
    g.value, g.labels, c.class, c.kind, s.mass / z.n_effective AS share,
    sqrt(((s.mass + c.usual) / (z.n_effective + 1)) ** 2 * greatest(i.x - 1 / (z.n_effective + 1), 0)
        + (c.common_sd * s.doubt / z.n_effective / (d.usual_doubt + 1e-6)) ** 2) AS se,
    z.n, z.n_effective
FROM irt._group_names(scope, '_numbered') g JOIN _sizes z USING (grp) JOIN _classes c ON true
JOIN _doubts d USING (class) LEFT JOIN _found s ON s.grp = g.grp AND s.class = c.class
LEFT JOIN irt._inverted('_information') i ON i.grp = g.grp AND i.a = c.class AND i.b = c.class
ORDER BY g.place, c.class;

-- One line for each class and each combination of the values of one label or several.
CREATE OR REPLACE MACRO irt.classes_by(
    m, attribute, version := NULL, as_of := NULL, term := NULL, party := NULL, ideology := NULL,
    labels := NULL
) AS TABLE
WITH
    -- First, so that no name of ours can hide the user's table.
    _given AS NOT MATERIALIZED (FROM irt._table_cells(labels)),
    _fit AS MATERIALIZED (FROM irt._find(
        m, version, as_of, NULL, '{stamp}', term, party, ideology, by_labels := attribute,
        kinds := ['classes', 'types'], resolve := true
    )),
    _scope AS MATERIALIZED (FROM irt._scope('_fit', (SELECT names FROM _given LIMIT 1))),
    _labelled AS (FROM irt._points_with_parts('_scope', '_given'))
FROM irt._class_shares('_scope', '_labelled');

-- One line for each class of the model `other`: where its members lie on the scale of `m`.
-- Where the two models share items, a score follows from the answers that the memberships know, and
-- those are its weights. Where they share none, that would draw the classes together, and the
-- weights are those of Bolck, Croon and Hagenaars (2004): of a regression on the memberships.
CREATE OR REPLACE MACRO irt.scores_by_class(
    m, other, version := NULL, as_of := NULL, dim := 1, term := NULL, other_version := NULL
) AS TABLE
WITH
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, irt._one(dim), '{stamp}', term, kinds := ['scale', 'types'],
            resolve := true)
    ),
    _other AS MATERIALIZED (FROM irt._find(
        other, other_version, CASE WHEN other_version IS NULL THEN as_of END, NULL, '{stamp}',
        kinds := ['classes', 'types']
    )),
    _both AS MATERIALIZED (
        SELECT 0 AS grp, q.point, coalesce(q.weight, p.weight, 1) AS w, p.theta, c.chances
        FROM irt._points('_fit') p
        JOIN (SELECT q.* FROM irt.ideal_points q SEMI JOIN _other o USING (serial)) q USING (subject)
        JOIN irt._chances('_other') c ON c.point = q.point
        WHERE p.n_votes > 0
    ),
    _facts AS MATERIALIZED (
        SELECT CASE WHEN count(*) = 0 THEN error(
            'The two models have no subject in common. Fit both with the same key for subject.')
        ELSE EXISTS (
            FROM (SELECT i.item FROM irt._item_parameters i SEMI JOIN _fit f USING (serial))
            JOIN (SELECT i.item FROM irt._item_parameters i SEMI JOIN _other o USING (serial))
                USING (item)
        ) END AS share_items, count(*) AS n_points, sum(w) AS total
        FROM _both
    ),
    _products AS MATERIALIZED (
        SELECT grp, a, b, (a = b)::DOUBLE * 1e-9 * total + CASE
            WHEN share_items THEN (a = b)::DOUBLE * sum(x) OVER (PARTITION BY a) ELSE x END AS x
        FROM irt._chance_products('_both'), _facts
    ),
    _weighed AS MATERIALIZED (
        SELECT
            r.class, point, theta, w * list_dot_product(chances, r.entries) AS weight,
            chances[r.class] AS chance
        FROM _both, (
            SELECT a AS class, list(x ORDER BY b) AS entries FROM irt._inverted('_products') GROUP BY a
        ) r
    ),
    _means AS MATERIALIZED (
        SELECT
            class, sum(chance) AS n, sum(weight * theta) / sum(weight) AS mean_score,
            sqrt(greatest(sum(weight * theta * theta) / sum(weight) - mean_score ** 2, 0)) AS sd_score
        FROM _weighed GROUP BY class
    ),
    -- A subject's terms count as one observation.
    _sampling AS (
        SELECT class, sum(error * error) AS variance FROM (
            SELECT class, sum(weight * (theta - mean_score)) AS error
            FROM _weighed JOIN _means USING (class) GROUP BY class, point
        )
        GROUP BY class
    )
-- An error in a class's share is a move of its edge, which lies about one SD from its mean.
SELECT
    c.class, c.kind, s.n, s.mean_score,
    sqrt(v.variance + (s.sd_score * e.common_sd / c.share) ** 2) AS se, s.sd_score
FROM _facts f
LEFT JOIN (SELECT c.* FROM irt.classes c SEMI JOIN _other o USING (serial)) c ON true
LEFT JOIN irt._class_errors e USING (serial, class)
LEFT JOIN _means s ON s.class = c.class LEFT JOIN _sampling v ON v.class = c.class
WHERE f.share_items IS NOT NULL
ORDER BY c.class;
