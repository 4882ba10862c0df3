-- Latent classes and types of respondent: their parameters, and who is in which.

-- One line a class.
CREATE OR REPLACE MACRO irt.classes(m, version := NULL, as_of := NULL) AS TABLE
WITH _fit AS MATERIALIZED (
    FROM irt._find(m, version, as_of, NULL, '{stamp}', kinds := ['classes', 'types'])
)
SELECT c.* EXCLUDE (model, version, serial)
FROM _fit f LEFT JOIN irt.classes c USING (serial) WHERE f.serial > 0
ORDER BY c.class;

-- One line for each class, item and response.
CREATE OR REPLACE MACRO irt.class_items(m, version := NULL, as_of := NULL) AS TABLE
WITH _fit AS MATERIALIZED (
    FROM irt._find(m, version, as_of, NULL, '{stamp}', kinds := ['classes', 'types'])
)
SELECT c.* EXCLUDE (model, version, serial, item_index), i.attributes
FROM _fit f LEFT JOIN irt.class_items c USING (serial)
LEFT JOIN (SELECT i.* FROM irt.item_estimates i SEMI JOIN _fit f USING (serial)) i
    ON i.item_index = c.item_index
WHERE f.serial > 0
ORDER BY c.class, c.item_index, c.level;

-- One line.
CREATE OR REPLACE MACRO irt.information_criteria(m, version := NULL, as_of := NULL) AS TABLE
WITH _fit AS MATERIALIZED (
    FROM irt._find(m, version, as_of, NULL, '{stamp}', kinds := ['classes', 'types'])
)
SELECT c.* EXCLUDE (model, version, serial)
FROM _fit f LEFT JOIN irt.information_criteria c USING (serial) WHERE f.serial > 0;

-- One line a point, with its `chances` of each class in order.
CREATE OR REPLACE MACRO irt._chances(fit) AS TABLE
SELECT point, list_transform(list_sort(list([c.class, c.probability]::DOUBLE[])), lambda x: x[2])
    AS chances
FROM irt._memberships c SEMI JOIN query_table(fit) f USING (serial) GROUP BY point;

-- One line for each subject and class.
CREATE OR REPLACE MACRO irt.memberships(
    m, version := NULL, as_of := NULL, term := NULL, party := NULL, ideology := NULL
) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(
    m, version, as_of, NULL, '{stamp}', term, party, ideology, kinds := ['classes', 'types'],
    resolve := true
))
SELECT
    p.subject, p.name, p.term, p.party, p.ideology, c.class, c.probability,
    c.class = c.likeliest AS is_likeliest, p.n_votes, p.weight, p.attributes
FROM irt._filtered('_fit') p JOIN (
    SELECT
        point, unnest(range(1, len(chances) + 1))::INTEGER AS class, unnest(chances) AS probability,
        list_position(chances, list_max(chances)) AS likeliest
    FROM irt._chances('_fit')
) c USING (point)
ORDER BY point, c.class;

-- The same for the subjects of the table `source`, against the version's classes with no refit.
CREATE OR REPLACE MACRO irt.classify_new(m, source, version := NULL, as_of := NULL) AS TABLE
WITH
    -- First, so that no name of ours can hide the user's table.
    _given AS NOT MATERIALIZED (FROM irt._table_cells(source)),
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, NULL, '{stamp}', kinds := ['classes', 'types'])
    ),
    _choices AS MATERIALIZED (SELECT *, answer + 1 AS choice FROM irt._levels('_fit')),
    _new AS MATERIALIZED (FROM irt._new_votes('_fit', '_given')),
    _people AS MATERIALIZED (FROM irt._new_records('_fit', '_new', '_choices')),
    _heights AS (
        SELECT
            p.who, n.class,
            n.log_weight + coalesce(list_sum(list_select(n.log_p, p.choices)), 0) AS height
        FROM _people p, (SELECT n.* FROM irt._class_nodes n SEMI JOIN _fit f USING (serial)) n
    ),
    _masses AS (
        SELECT who, class, sum(mass) AS mass
        FROM (SELECT *, exp(height - max(height) OVER (PARTITION BY who)) AS mass FROM _heights)
        GROUP BY who, class
    )
SELECT
    p.subject, c.class, c.mass / sum(c.mass) OVER own AS probability,
    c.class = arg_max(c.class, (c.mass, -c.class)) OVER own AS is_likeliest, p.n_votes,
    p.n_unknown_items
FROM _people p JOIN _masses c USING (who)
WINDOW own AS (PARTITION BY who)
ORDER BY try_cast(p.subject AS DOUBLE), p.subject, c.class;

-- One line for each number of classes that `sqlirt check` compared.
CREATE OR REPLACE MACRO irt.class_gain(m, version := NULL, as_of := NULL) AS TABLE
WITH
    _fit AS MATERIALIZED (
        FROM irt._find(m, version, as_of, NULL, '{stamp}', kinds := ['classes', 'types'])
    ),
    _run AS MATERIALIZED (FROM irt._stored_check('_fit', 'class_gain', ''))
SELECT c.* EXCLUDE (serial, run)
FROM _run r LEFT JOIN irt._class_counts c USING (serial, run) WHERE r.run > 0
ORDER BY c.classes;
