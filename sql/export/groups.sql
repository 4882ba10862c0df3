-- What takes the place of the group macros in an export that withholds individuals. The original
-- of each is there as `_live_` and its name, for the other models. `{withheld}` lists the models
-- that answer from `_group_answers` and `_gap_answers`.

-- `_find`, for the macros that need single subjects.
CREATE OR REPLACE MACRO irt._find_individuals(
    m, version, as_of, dim, stamp, term := NULL, party := NULL, ideology := NULL, by_term := false,
    given := NULL, also := NULL
) AS TABLE
SELECT _found.* REPLACE (CASE
    WHEN list_contains({withheld}, _found.model) THEN error(concat(
        'This export holds no individuals of the model ''', _found.model, ''', only its items and ',
        'groups. Run the query on the database that it came from.'))
    ELSE _found.serial
END AS serial)
FROM irt._find(m, version, as_of, dim, stamp, term, party, ideology, by_term, given, also) _found;

-- The stored lines for the label that the fit is `given`, under its filter.
CREATE OR REPLACE MACRO irt._stored_groups(fit) AS TABLE
WITH
    _asked AS MATERIALIZED (
        SELECT
            f.serial, f.dim, l.label, coalesce(f.term, t.party, t.ideology) AS kept,
            nullif(concat_ws(' and ',
                CASE WHEN f.term IS NOT NULL THEN 'term' END,
                CASE WHEN f.party IS NOT NULL THEN 'party' END,
                CASE WHEN f.ideology IS NOT NULL THEN 'ideology' END), '') AS within
        FROM query_table(fit) f, irt._label(fit) l, irt._texts(fit) t
        WHERE list_contains({withheld}, f.model)
    ),
    _call AS MATERIALIZED (
        SELECT a.* REPLACE (CASE WHEN c.serial IS NOT NULL THEN a.serial ELSE error(concat(
            'This export holds no individuals, and no summary by ', a.label, ' within ' || a.within,
            '. It has groups of ten or more, with one filter at most. Run the query on the ',
            'database that it came from.')) END AS serial)
        FROM _asked a LEFT JOIN irt._group_calls c
            ON c.serial = a.serial AND c.label = a.label AND c.within IS NOT DISTINCT FROM a.within
    )
SELECT g.* EXCLUDE (serial, dim, label, within, kept, position)
FROM irt._group_answers g JOIN _call c
    ON c.serial = g.serial AND c.dim = g.dim AND c.label = g.label
    AND c.within IS NOT DISTINCT FROM g.within AND c.kept IS NOT DISTINCT FROM g.kept
ORDER BY g.position;

-- The stored lines for the two parties that the fit is `given`, or for the default ones.
CREATE OR REPLACE MACRO irt._stored_gaps(fit) AS TABLE
WITH _call AS MATERIALIZED (
    SELECT
        CASE WHEN c.serial IS NOT NULL THEN f.serial ELSE error(
            'This export holds no individuals, and no gap between these parties. Name both left '
            || 'and right from the three largest, or neither.') END AS serial,
        f.dim, c.left_given, c.right_given
    FROM query_table(fit) f CROSS JOIN irt._texts(fit) t LEFT JOIN irt._gap_calls c
        ON c.serial = f.serial AND c.left_given IS NOT DISTINCT FROM t.parties[1]
        AND c.right_given IS NOT DISTINCT FROM t.parties[2]
    WHERE list_contains({withheld}, f.model)
)
SELECT g.* EXCLUDE (serial, dim, left_given, right_given, position)
FROM irt._gap_answers g JOIN _call c
    ON c.serial = g.serial AND c.dim = g.dim AND c.left_given IS NOT DISTINCT FROM g.left_given
    AND c.right_given IS NOT DISTINCT FROM g.right_given
ORDER BY g.position;

CREATE OR REPLACE MACRO irt.scores_by_party(
    m, version := NULL, as_of := NULL, dim := 1, term := NULL, ideology := NULL
) AS TABLE
WITH _ours AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', term, NULL, ideology, given := 'party'
))
FROM irt._live_scores_by_party(m, version, as_of, dim, term, ideology)
WHERE NOT list_contains({withheld}, m::VARCHAR)
UNION ALL BY NAME
SELECT s.value AS party, s.* EXCLUDE (value) FROM irt._stored_groups('_ours') s;

CREATE OR REPLACE MACRO irt.scores_by_ideology(
    m, version := NULL, as_of := NULL, dim := 1, term := NULL, party := NULL
) AS TABLE
WITH _ours AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', term, party, given := 'ideology'
))
FROM irt._live_scores_by_ideology(m, version, as_of, dim, term, party)
WHERE NOT list_contains({withheld}, m::VARCHAR)
UNION ALL BY NAME
SELECT s.value AS ideology, s.* EXCLUDE (value) FROM irt._stored_groups('_ours') s;

CREATE OR REPLACE MACRO irt.scores_by_term(
    m, version := NULL, as_of := NULL, dim := 1, party := NULL, ideology := NULL
) AS TABLE
WITH _ours AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', NULL, party, ideology, given := 'term'
))
FROM irt._live_scores_by_term(m, version, as_of, dim, party, ideology)
WHERE NOT list_contains({withheld}, m::VARCHAR)
UNION ALL BY NAME
SELECT s.value AS term, s.* EXCLUDE (value), (SELECT NOT f.dynamic FROM _ours f) AS pooled
FROM irt._stored_groups('_ours') s;

CREATE OR REPLACE MACRO irt.scores_by(
    m, attribute, version := NULL, as_of := NULL, dim := 1, term := NULL, party := NULL,
    ideology := NULL
) AS TABLE
WITH _ours AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', term, party, ideology, given := attribute
))
FROM irt._live_scores_by(m, attribute, version, as_of, dim, term, party, ideology)
WHERE NOT list_contains({withheld}, m::VARCHAR)
UNION ALL BY NAME
FROM irt._stored_groups('_ours');

CREATE OR REPLACE MACRO irt.polarization(
    m, "left" := NULL, "right" := NULL, version := NULL, as_of := NULL, dim := 1
) AS TABLE
WITH _ours AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', given := "left", also := "right"
))
FROM irt._live_polarization(m, "left", "right", version, as_of, dim)
WHERE NOT list_contains({withheld}, m::VARCHAR)
UNION ALL BY NAME
FROM irt._stored_gaps('_ours');
