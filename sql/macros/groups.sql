-- One line for each group of `points`, which are those of `scope` with their `parts`.
CREATE OR REPLACE MACRO irt._summary(scope, points) AS TABLE
WITH
    _numbered AS (FROM irt._grouped(scope, points)),
    _members AS MATERIALIZED (FROM irt._with_evidence(scope, '_numbered')),
    _kept AS MATERIALIZED (
        FROM irt._groups(scope, '_members') JOIN irt._group_names(scope, '_members') USING (grp)
    ),
    _alone AS (SELECT grp AS contrast, grp, 1 AS coefficient FROM _kept),
    _means AS MATERIALIZED (
        SELECT g.grp, g.n, g.sd, g.trust_by_size, g.unseen_skew, c.*
        FROM irt._contrasts(scope, '_members', '_kept', '_alone') c
        JOIN _kept g ON g.grp = c.contrast
    ),
    _places AS (FROM irt._placed(scope, '_members', '_kept'))
SELECT
    g.value, g.labels, g.n, g.mean, c.se, h.median, g.sd, g.n_effective, c.lower AS mean_lower,
    c.upper AS mean_upper, h.lower AS median_lower, h.upper AS median_upper, g.mean_score
FROM _kept g
LEFT JOIN _means c ON c.grp = g.grp
LEFT JOIN irt._medians(scope, '_places', '_means') h ON h.grp = g.grp
ORDER BY g.place;

-- The same for the one stored label that the fit names, which is quicker to plan.
CREATE OR REPLACE MACRO irt._summary_of_one(fit) AS TABLE
WITH
    _scope AS MATERIALIZED (FROM irt._scope(fit, NULL)),
    _labelled AS (
        SELECT p.*, [irt._value_of(
            f.labels[1], p.subject, p.name, p.term, p.party, p.ideology, p.attributes)] AS parts
        FROM irt._points('_scope') p, _scope f
    )
SELECT * EXCLUDE (labels) FROM irt._summary('_scope', '_labelled');

-- One line a party.
CREATE OR REPLACE MACRO irt.scores_by_party(
    m, version := NULL, as_of := NULL, dim := 1, term := NULL, ideology := NULL
) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', term, NULL, ideology, by_labels := 'party',
    resolve := true
))
SELECT s.value AS party, s.* EXCLUDE (value)
FROM irt._summary_of_one('_fit') s;

-- One line an ideology label.
CREATE OR REPLACE MACRO irt.scores_by_ideology(
    m, version := NULL, as_of := NULL, dim := 1, term := NULL, party := NULL
) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', term, party, by_labels := 'ideology',
    resolve := true
))
SELECT s.value AS ideology, s.* EXCLUDE (value)
FROM irt._summary_of_one('_fit') s;

-- One line a term. `pooled` is true where a static model repeats one score in each term.
CREATE OR REPLACE MACRO irt.scores_by_term(
    m, version := NULL, as_of := NULL, dim := 1, party := NULL, ideology := NULL
) AS TABLE
WITH _fit AS MATERIALIZED (FROM irt._find(
    m, version, as_of, irt._one(dim), '{stamp}', NULL, party, ideology, by_labels := 'term',
    resolve := true
))
SELECT
    s.value AS term, s.* EXCLUDE (value), (SELECT NOT f.dynamic FROM _fit f) AS pooled,
    irt._term_number(s.value) AS term_number, irt._term_date(s.value) AS term_date
FROM irt._summary_of_one('_fit') s;

-- One line for each combination of the values of one label or several.
CREATE OR REPLACE MACRO irt.scores_by(
    m, attribute, version := NULL, as_of := NULL, dim := 1, term := NULL, party := NULL,
    ideology := NULL, labels := NULL
) AS TABLE
WITH
    -- First, so that no name of ours can hide the user's table.
    _given AS NOT MATERIALIZED (FROM irt._table_cells(labels)),
    _fit AS MATERIALIZED (FROM irt._find(
        m, version, as_of, irt._one(dim), '{stamp}', term, party, ideology, by_labels := attribute,
        resolve := true
    )),
    _scope AS MATERIALIZED (FROM irt._scope('_fit', (SELECT names FROM _given LIMIT 1))),
    _labelled AS (FROM irt._points_with_parts('_scope', '_given'))
SELECT
    s.*, irt._term_number(s.labels['term']) AS term_number,
    irt._term_date(s.labels['term']) AS term_date
FROM irt._summary('_scope', '_labelled') s;
