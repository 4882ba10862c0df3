-- One line for each value of the label that the fit is `given`. The rows that the filters leave out
-- form groups too, by the same labels, so that a group has one answer however it is asked for.
CREATE OR REPLACE MACRO irt._summary(fit) AS TABLE
WITH
    _named AS MATERIALIZED (FROM irt._label(fit)),
    _scope AS MATERIALIZED (
        SELECT f.* REPLACE (f.by_term OR l.label = 'term' AS by_term, NULL::VARCHAR AS term)
        FROM query_table(fit) f, _named l
    ),
    _filters AS MATERIALIZED (
        SELECT f.term, t.party, t.ideology FROM query_table(fit) f, irt._texts(fit) t
    ),
    _labelled AS MATERIALIZED (
        SELECT
            irt._value_of(l.label, p.subject, p.name, p.term, p.party, p.ideology, p.attributes)
                AS value,
            CASE WHEN f.term IS NOT NULL THEN p.term END AS term,
            CASE WHEN f.party IS NOT NULL THEN p.party END AS party,
            CASE WHEN f.ideology IS NOT NULL THEN p.ideology END AS ideology,
            p.point, p.subject_index, p.term_order, p.dim, p.theta, p.sd, p.n_votes, p.weight
        FROM irt._points('_scope') p, _named l, _filters f
        WHERE p.n_votes > 0
    ),
    _keys AS MATERIALIZED (
        SELECT value, term, party, ideology, min(term_order) AS term_order, min(point) AS first,
            row_number() OVER (ORDER BY first, value, term, party, ideology) AS grp
        FROM _labelled GROUP BY value, term, party, ideology
    ),
    _numbered AS (
        SELECT k.grp, p.* EXCLUDE (value, term, party, ideology)
        FROM _labelled p JOIN _keys k
            ON p.value IS NOT DISTINCT FROM k.value AND p.term IS NOT DISTINCT FROM k.term
            AND p.party IS NOT DISTINCT FROM k.party AND p.ideology IS NOT DISTINCT FROM k.ideology
    ),
    _members AS MATERIALIZED (FROM irt._with_evidence('_scope', '_numbered')),
    _kept AS MATERIALIZED (
        SELECT k.value, k.term_order, g.*
        FROM irt._groups('_scope', '_members') g JOIN _keys k USING (grp), _filters f
        WHERE (k.term, k.party, k.ideology) IS NOT DISTINCT FROM (f.term, f.party, f.ideology)
    ),
    _alone AS (SELECT grp AS contrast, grp, 1 AS coefficient FROM _kept),
    _means AS MATERIALIZED (
        SELECT g.*, c.*
        FROM irt._contrasts('_scope', '_members', '_kept', '_alone') c
        JOIN _kept g ON g.grp = c.contrast
    ),
    _places AS MATERIALIZED (FROM irt._placed('_scope', '_members', '_kept')),
    _order AS (
        SELECT v.value, min(v.position) AS position
        FROM irt.value_labels v SEMI JOIN query_table(fit) f USING (serial)
        SEMI JOIN _named l USING (label) GROUP BY v.value
    )
SELECT
    g.value, g.n, g.mean, c.se, h.median, g.sd, g.n_effective, c.lower AS mean_lower,
    c.upper AS mean_upper, h.lower AS median_lower, h.upper AS median_upper, g.mean_score
FROM _kept g
CROSS JOIN _named l
LEFT JOIN _means c ON c.grp = g.grp
LEFT JOIN irt._medians('_scope', '_places', '_means') h ON h.grp = g.grp
LEFT JOIN _order o ON o.value = g.value
ORDER BY
    CASE WHEN l.label = 'term' THEN g.term_order END, o.position, try_cast(g.value AS DOUBLE),
    g.value;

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
