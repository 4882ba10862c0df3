-- Which group each row is in. A group is a combination of the values of some labels, its `parts`.
-- The labels are stored ones, or the columns of a user's table.

-- One line: the fit, with `labels` as they are spelt, and their `places` among the `columns` of a
-- user's table, NULL for a stored one. Its `term` moves to `filters`: all rows set the scale.
CREATE OR REPLACE MACRO irt._scope(fit, columns) AS TABLE
WITH _named AS (
    SELECT
        list_transform(f.label_names, lambda x: CASE WHEN lower(x) NOT IN ('subject', 'term')
            THEN list_position(list_transform(c.names, lambda y: lower(y)), lower(x)) END) AS places,
        list_transform(f.label_names, lambda x, i: coalesce(
            c.names[places[i]], l.stored[list_position(l.spellings, lower(x))], error(concat(
                'This version has no attribute ''', x, '''. Name the column when you fit, give ',
                'labels := a table that has it, or use one of these: ',
                irt._listed(list_distinct(l.stored || coalesce(c.names, []))), '.')))) AS labels,
        f.*
    FROM query_table(fit) f, (SELECT columns::VARCHAR[] AS names) c, (
        SELECT list(l.spelling) AS spellings, list(l.label) AS stored
        FROM irt._label_names l SEMI JOIN query_table(fit) f USING (serial)
    ) l
)
SELECT
    * REPLACE (
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN error('The list of labels is empty, or repeats one. Name each label once.')
            ELSE serial END AS serial,
        by_term OR list_contains(labels, 'term') AS by_term, NULL::VARCHAR AS term),
    [term, party, ideology] AS filters
FROM _named;

-- `_as_cells`, with no lines where `source` is NULL.
CREATE OR REPLACE MACRO irt._table_cells(source) AS TABLE
WITH _no_table AS (SELECT NULL AS subject WHERE false)
FROM irt._as_cells(coalesce(source, '_no_table'));

-- The lines of `_points` with their `parts`. `cells` comes from `_table_cells`. Its rows are joined
-- on the subject, and on the term too where both sides have one.
CREATE OR REPLACE MACRO irt._points_with_parts(scope, cells) AS TABLE
WITH
    _layout AS MATERIALIZED (
        SELECT
            f.places, list_transform(c.names, lambda x: lower(x)) AS lowered,
            coalesce(irt._columns_at(lowered, s.subject_columns, ['subject']), error(concat(
                'The table of labels has the columns ', irt._listed(c.names), '. Add one named ',
                'subject, with the keys of the subjects.'))) AS subject_at,
            CASE WHEN f.n_terms > 0 AND (f.dynamic OR f.by_term)
                THEN irt._columns_at(lowered, [s.term_column], ['term']) END AS term_at
        FROM irt._scoring s JOIN query_table(scope) f USING (serial),
            (SELECT names FROM query_table(cells) LIMIT 1) c
    ),
    _offered AS MATERIALIZED (
        SELECT subject, term, CASE WHEN min(picked) IS DISTINCT FROM max(picked) THEN error(concat(
            'The table of labels gives the subject ''', subject, ''' both ', min(picked)::VARCHAR,
            ' and ', max(picked)::VARCHAR, '. Keep one row a subject, or one a subject and term ',
            'where you ask by term.')) ELSE min(picked) END AS picked
        FROM (
            SELECT
                irt._key_at(c.cells, subject_at) AS subject, irt._key_at(c.cells, term_at) AS term,
                list_transform(places, lambda place: irt._key(c.cells[place])) AS picked
            FROM query_table(cells) c, _layout
        )
        WHERE subject IS NOT NULL GROUP BY subject, term
    ),
    _joined AS (
        SELECT p.*, o.picked
        FROM irt._points(scope) p JOIN (SELECT count(term) > 0 AS has_terms FROM _offered) ON true
        LEFT JOIN _offered o ON o.subject = p.subject
            AND o.term IS NOT DISTINCT FROM CASE WHEN has_terms THEN p.term END
    )
SELECT p.* EXCLUDE (picked), list_transform(f.labels, lambda label, i: CASE
    WHEN f.places[i] IS NULL
        THEN irt._value_of(label, p.subject, p.name, p.term, p.party, p.ideology, p.attributes)
    WHEN n_joined > 0 THEN p.picked[i]
    ELSE error('The table of labels has none of the subjects. Key it as their scores are keyed.')
END) AS parts
FROM _joined p, query_table(scope) f, (
    SELECT count(*) AS n_joined
    FROM irt._points(scope) p JOIN _offered o USING (subject) WHERE coalesce(o.term = p.term, true)
);

-- The lines of `points` that have votes, each with its `grp`. The rows that the filters leave out
-- form groups too, by the same labels, so that a group has one answer however it is asked for.
CREATE OR REPLACE MACRO irt._grouped(scope, points) AS TABLE
SELECT
    hash(parts, filtered) AS grp, parts, filtered IS NOT DISTINCT FROM filters AS is_kept, point,
    subject_index, term_order, dim, theta, sd, n_votes, weight
FROM (
    SELECT p.*, f.filters, [
        CASE WHEN f.filters[1] IS NOT NULL THEN p.term END,
        CASE WHEN f.filters[2] IS NOT NULL THEN p.party END,
        CASE WHEN f.filters[3] IS NOT NULL THEN p.ideology END
    ] AS filtered
    FROM query_table(points) p, query_table(scope) f WHERE p.n_votes > 0
);

-- One line for each group that the filters keep: its `value`, its `labels` as a map, the `place`
-- that it sorts by, and the `spellings` of each part.
CREATE OR REPLACE MACRO irt._group_names(scope, grouped) AS TABLE
WITH
    _parts AS (
        SELECT
            grp, term_order, unnest(parts) AS part, unnest(f.labels) AS label,
            unnest(range(len(parts))) AS i, unnest(f.places) IS NULL AS is_stored,
            term_order = last AS is_last
        FROM (
            SELECT
                grp, any_value(parts) AS parts, min(term_order) AS term_order,
                max(min(term_order)) OVER () AS last, bool_or(is_kept) AS is_kept
            FROM query_table(grouped) GROUP BY grp
        ), query_table(scope) f
        WHERE is_kept
    ),
    _gathered AS (
        SELECT grp, list_sort(list({
            i: i, term_order: CASE WHEN p.label = 'term' THEN term_order END, position: position,
            number: try_cast(part AS DOUBLE), part: part, label: p.label,
            spellings: irt._spellings(part, codes, is_last AND p.label = 'term')
        })) AS place
        FROM _parts p LEFT JOIN (
            SELECT v.label, v.value, min(v.position) AS position, list(v.code) AS codes
            FROM irt.value_labels v SEMI JOIN query_table(scope) f USING (serial) GROUP BY ALL
        ) v ON v.label = p.label AND v.value = p.part AND is_stored
        GROUP BY grp
    )
SELECT
    grp, place, list_transform(place, lambda x: x.spellings) AS spellings,
    CASE WHEN len(place) = 1 THEN place[1].part
        ELSE irt._joined(list_transform(place, lambda x: coalesce(x.part, '')), '/') END AS value,
    map_from_entries(list_transform(place, lambda x: (x.label, x.part))) AS labels
FROM _gathered;
