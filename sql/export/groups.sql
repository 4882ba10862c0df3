-- What takes the place of the group macros in an export that withholds individuals. The original
-- of each is there as `_live_` and its name, for the other models. `{withheld}` lists the models
-- that answer from `_group_answers`, `_gap_answers` and `_class_answers`.

-- `_find`, for the macros that need single subjects.
CREATE OR REPLACE MACRO irt._find_individuals(
    m, version, as_of, dim, stamp, term := NULL, party := NULL, ideology := NULL, by_term := false,
    given := NULL, also := NULL, pair_of := NULL, pair_a := NULL, pair_b := NULL, by_labels := NULL,
    kinds := ['scale'], by_level := false, resolve := false
) AS TABLE
SELECT _found.* REPLACE (CASE
    WHEN list_contains({withheld}, _found.model) THEN error(concat(
        'This export holds no individuals of the model ''', _found.model, ''', only its items and ',
        'groups. Run the query on the database that it came from.'))
    ELSE _found.serial
END AS serial)
FROM irt._find(
    m, version, as_of, dim, stamp, term, party, ideology, by_term, given, also, pair_of, pair_a,
    pair_b, by_labels, kinds, by_level, resolve
) _found;

-- The stored call for the label that the fit names, under its filter. `source` is a table of labels.
CREATE OR REPLACE MACRO irt._stored_call(fit, source) AS TABLE
WITH
    _withheld AS MATERIALIZED (
        SELECT f.* REPLACE (CASE WHEN source IS NULL THEN f.label_names ELSE error(
            'This export holds no individuals to join labels to. Run the query on the database '
            || 'that it came from.') END AS label_names)
        FROM query_table(fit) f WHERE list_contains({withheld}, f.model)
    ),
    _asked AS MATERIALIZED (
        SELECT
            f.serial, f.dim, array_to_string(f.labels, ' and ') AS label,
            list_any_value(f.filters) AS typed,
            nullif(concat_ws(' and ',
                CASE WHEN f.filters[1] IS NOT NULL THEN 'term' END,
                CASE WHEN f.party IS NOT NULL THEN 'party' END,
                CASE WHEN f.ideology IS NOT NULL THEN 'ideology' END), '') AS within
        FROM irt._scope('_withheld', NULL) f
    )
SELECT a.* REPLACE (CASE WHEN c.serial IS NOT NULL THEN a.serial ELSE error(concat(
    'This export holds no individuals, and no summary by ', a.label, ' within ' || a.within,
    '. It has groups of ten or more, with one filter at most. Run the query on the ',
    'database that it came from.')) END AS serial), coalesce((
        SELECT first(g.value ORDER BY g.value <> a.typed, g.position DESC)
        FROM (FROM irt._group_answers UNION ALL BY NAME FROM irt._class_answers) g
        WHERE g.serial = a.serial AND g.label = a.within AND g.within IS NULL AND
            list_contains(irt._spellings(g.value, [], g.label = 'term'), lower(a.typed))
    ), a.typed) AS kept
FROM _asked a LEFT JOIN irt._group_calls c
    ON c.serial = a.serial AND c.label = a.label AND c.within IS NOT DISTINCT FROM a.within;

CREATE OR REPLACE MACRO irt._stored_groups(fit, source) AS TABLE
WITH _call AS MATERIALIZED (FROM irt._stored_call(fit, source))
SELECT
    g.* EXCLUDE (serial, dim, label, within, kept, position), map([g.label], [g.value]) AS labels,
    irt._term_number(labels['term']) AS term_number, irt._term_date(labels['term']) AS term_date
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
    FROM query_table(fit) f LEFT JOIN irt._gap_calls c
        ON c.serial = f.serial AND c.left_given IS NOT DISTINCT FROM f.pair[1]
        AND c.right_given IS NOT DISTINCT FROM f.pair[2]
    WHERE list_contains({withheld}, f.model)
)
SELECT
    g.* EXCLUDE (serial, dim, left_given, right_given, position),
    irt._term_number(g.term) AS term_number, irt._term_date(g.term) AS term_date
FROM irt._gap_answers g JOIN _call c
    ON c.serial = g.serial AND c.dim = g.dim AND c.left_given IS NOT DISTINCT FROM g.left_given
    AND c.right_given IS NOT DISTINCT FROM g.right_given
ORDER BY g.position;

CREATE OR REPLACE MACRO irt.scores_by_party(
    m, version := NULL, as_of := NULL, dim := 1, term := NULL, ideology := NULL
) AS TABLE
WITH _ours AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', term, NULL, ideology, by_labels := 'party',
    resolve := true
))
FROM irt._live_scores_by_party(m, version, as_of, dim, term, ideology)
WHERE NOT list_contains({withheld}, m::VARCHAR)
UNION ALL BY NAME
SELECT s.value AS party, s.* EXCLUDE (value, labels, term_number, term_date)
FROM irt._stored_groups('_ours', NULL) s;

CREATE OR REPLACE MACRO irt.scores_by_ideology(
    m, version := NULL, as_of := NULL, dim := 1, term := NULL, party := NULL
) AS TABLE
WITH _ours AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', term, party, by_labels := 'ideology',
    resolve := true
))
FROM irt._live_scores_by_ideology(m, version, as_of, dim, term, party)
WHERE NOT list_contains({withheld}, m::VARCHAR)
UNION ALL BY NAME
SELECT s.value AS ideology, s.* EXCLUDE (value, labels, term_number, term_date)
FROM irt._stored_groups('_ours', NULL) s;

CREATE OR REPLACE MACRO irt.scores_by_term(
    m, version := NULL, as_of := NULL, dim := 1, party := NULL, ideology := NULL
) AS TABLE
WITH _ours AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', NULL, party, ideology, by_labels := 'term',
    resolve := true
))
FROM irt._live_scores_by_term(m, version, as_of, dim, party, ideology)
WHERE NOT list_contains({withheld}, m::VARCHAR)
UNION ALL BY NAME
SELECT s.value AS term, s.* EXCLUDE (value, labels), (SELECT NOT f.dynamic FROM _ours f) AS pooled
FROM irt._stored_groups('_ours', NULL) s;

CREATE OR REPLACE MACRO irt.scores_by(
    m, attribute, version := NULL, as_of := NULL, dim := 1, term := NULL, party := NULL,
    ideology := NULL, labels := NULL
) AS TABLE
WITH _ours AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', term, party, ideology, by_labels := attribute,
    resolve := true
))
FROM irt._live_scores_by(m, attribute, version, as_of, dim, term, party, ideology, labels)
WHERE NOT list_contains({withheld}, m::VARCHAR)
UNION ALL BY NAME
FROM irt._stored_groups('_ours', labels);

CREATE OR REPLACE MACRO irt.polarization(
    m, "left" := NULL, "right" := NULL, version := NULL, as_of := NULL, dim := 1
) AS TABLE
WITH _ours AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', pair_of := 'party', pair_a := "left",
    pair_b := "right", resolve := true
))
FROM irt._live_polarization(m, "left", "right", version, as_of, dim)
WHERE NOT list_contains({withheld}, m::VARCHAR)
UNION ALL BY NAME
FROM irt._stored_gaps('_ours');

CREATE OR REPLACE MACRO irt._stored_classes(fit, source) AS TABLE
WITH _call AS MATERIALIZED (FROM irt._stored_call(fit, source))
SELECT g.* EXCLUDE (serial, label, within, kept, position), map([g.label], [g.value]) AS labels
FROM irt._class_answers g JOIN _call c ON c.serial = g.serial AND c.label = g.label
    AND c.within IS NOT DISTINCT FROM g.within AND c.kept IS NOT DISTINCT FROM g.kept
ORDER BY g.position;

CREATE OR REPLACE MACRO irt.classes_by(
    m, attribute, version := NULL, as_of := NULL, term := NULL, party := NULL, ideology := NULL,
    labels := NULL
) AS TABLE
WITH _ours AS MATERIALIZED (FROM irt._find(
    m, version, as_of, NULL, '{stamp}', term, party, ideology, by_labels := attribute,
    kinds := ['classes', 'types'], resolve := true
))
FROM irt._live_classes_by(m, attribute, version, as_of, term, party, ideology, labels)
WHERE NOT list_contains({withheld}, m::VARCHAR)
UNION ALL BY NAME
FROM irt._stored_classes('_ours', labels);
