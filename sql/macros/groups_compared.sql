-- Two lines, `grp` and its `coefficient` 1 or -1: the groups that the scope is `given`, or an error.
-- `names` comes from `_group_names`.
CREATE OR REPLACE MACRO irt._two_groups(scope, names) AS TABLE
WITH
    _typed AS (
        SELECT
            unnest([1, -1]) AS coefficient, unnest(f.given) AS text, len(f.labels) AS n_parts,
            irt._joined(f.labels, '/') AS label
        FROM query_table(scope) f
    ),
    _matches AS (
        SELECT coefficient, label, text, list(value) AS held, coalesce(
            list(grp) FILTER (value = text),
            list(grp) FILTER (len(pieces) = n_parts AND list_bool_and(
                list_transform(spellings, lambda x, i: list_contains(x, pieces[i]))))
        ) AS found
        FROM (
            SELECT *, CASE WHEN n_parts = 1 THEN [lower(text)] ELSE string_split(lower(text), '/')
                END AS pieces
            FROM _typed
        ) LEFT JOIN query_table(names) ON true
        GROUP BY coefficient, label, text
    )
SELECT coefficient, CASE
    WHEN len(found) IS DISTINCT FROM 1 THEN error(concat(
        'No one group has the ', label, ' ''', text, ''' under these filters. Give one of ',
        irt._listed(held), '.'))
    WHEN count(*) OVER (PARTITION BY found) > 1 THEN error('a and b are one group. Give two.')
    ELSE found[1]
END AS grp
FROM _matches;

-- One line: the mean of the group `a` less that of `b`. `lower` and `upper` count the sampling of
-- the subjects, as `se` does, and the posterior interval is that of these very subjects.
CREATE OR REPLACE MACRO irt.difference(
    m, attribute, a, b, version := NULL, as_of := NULL, dim := 1, term := NULL, party := NULL,
    ideology := NULL, labels := NULL
) AS TABLE
WITH
    _given AS NOT MATERIALIZED (FROM irt._table_cells(labels)),
    _fit AS MATERIALIZED (FROM irt._find(
        m, version, as_of, irt._one(dim), '{stamp}', term, party, ideology, given := a, also := b,
        by_labels := attribute, resolve := true
    )),
    _scope AS MATERIALIZED (FROM irt._scope('_fit', (SELECT names FROM _given LIMIT 1))),
    _labelled AS (FROM irt._points_with_parts('_scope', '_given')),
    _numbered AS (FROM irt._grouped('_scope', '_labelled')),
    _members AS MATERIALIZED (FROM irt._with_evidence('_scope', '_numbered')),
    _names AS MATERIALIZED (FROM irt._group_names('_scope', '_members')),
    _pair AS MATERIALIZED (
        SELECT 1 AS contrast, coefficient, grp FROM irt._two_groups('_scope', '_names')
    ),
    _both AS MATERIALIZED (
        SELECT g.*, p.coefficient AS side, k.value
        FROM _pair p JOIN _names k USING (grp) JOIN irt._groups('_scope', '_members') g USING (grp)
    ),
    -- A subject in both groups, as in a panel, pulls both means alike. With u and v its influences
    -- on them, the share sum (u - v)^2 / sum (u^2 + v^2) of their independent errors remains.
    _influences AS (
        SELECT p.subject_index, g.side, sum(coalesce(p.weight, 1) / g.total * (
            p.theta - g.mean_score + coalesce(g.trust * (g.amplification * g.fitted
                / (g.fitted + p.noise) * (p.location - g.mu) - p.theta + g.mean_score), 0))) AS u
        FROM _members p JOIN _both g USING (grp), _scope f WHERE f.dynamic OR f.by_term
        GROUP BY ALL
    ),
    _overlap AS (
        SELECT coalesce(sum(net * net) / nullif(sum(squares), 0), 1) AS remaining
        FROM (
            SELECT sum(side * u) AS net, sum(u * u) AS squares FROM _influences
            GROUP BY subject_index
        )
    ),
    _found AS (
        SELECT
            c.estimate, (1 - remaining) * c.unshared AS cancelled,
            -- A static score is one error in both groups. A career's terms have an error each.
            CASE WHEN f.dynamic THEN c.variance
                ELSE greatest(c.variance - cancelled, c.variance * least(remaining, 1)) END AS own,
            sqrt(greatest(c.variance - cancelled + remaining * (c.se ** 2 - c.variance), own)) AS se,
            sqrt(own / (c.variance + 1e-30)) AS narrowing, c.lower, c.upper
        FROM irt._contrasts('_scope', '_members', '_both', '_pair') c, _overlap, _scope f
    )
SELECT
    x.value AS a, y.value AS b, d.estimate AS difference, d.se,
    d.estimate - irt._margin(d.se) AS lower, d.estimate + irt._margin(d.se) AS upper,
    d.estimate + (d.lower - d.estimate) * d.narrowing AS posterior_lower,
    d.estimate + (d.upper - d.estimate) * d.narrowing AS posterior_upper,
    x.mean AS mean_a, y.mean AS mean_b, x.n AS n_a, y.n AS n_b
FROM _both x JOIN _both y ON x.side > y.side LEFT JOIN _found d ON true;
