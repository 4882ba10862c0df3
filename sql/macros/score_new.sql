-- Reads `given` (`names` and `cells`, one line a row of the user's table) as the fit read its
-- votes. Gives `subject, term, item, latest, response`. A row with no item is a subject's answers.
-- Its unused columns come too, as new items: those that the fit's `wide` patterns match or, where
-- it had none, all of them, with `may_be_label`.
CREATE OR REPLACE MACRO irt._new_votes(fit, given) AS TABLE
WITH
    _items AS (
        SELECT i.item, count(*) OVER (PARTITION BY lower(i.item)) = 1 AS is_unlike_others
        FROM irt._item_parameters i SEMI JOIN query_table(fit) f USING (serial)
    ),
    _header AS (
        SELECT
            names, lowered, list(i.item) FILTER (list_contains(names, i.item)
                OR (i.is_unlike_others AND list_contains(lowered, lower(i.item)))) AS wide
        FROM (
            SELECT names, list_transform(names, lambda entry: lower(entry)) AS lowered
            FROM (SELECT names FROM query_table(given) LIMIT 1)
        ), _items i
        GROUP BY names, lowered
    ),
    _found AS (
        SELECT
            s.subject_columns, s.item_columns, s.response_column, g.*,
            irt._columns_at(lowered, s.subject_columns, ['subject']) AS subject_at,
            irt._columns_at(lowered, s.item_columns, ['item']) AS item_at,
            irt._columns_at(lowered, [s.response_column], ['response'])[1] AS response_at,
            -- A row with no response is a follow.
            {if occurrences} CASE WHEN response_at IS NULL THEN (
                SELECT any_value(i.codes[2][1]) FROM irt._item_parameters i
                SEMI JOIN (FROM irt._occurrence_fit(fit) WHERE NOT is_count) USING (serial)
            ) END {else} NULL::VARCHAR {end} AS implied,
            {if dynamic} CASE WHEN f.dynamic THEN irt._columns_at(lowered, [s.term_column], ['term'])
            END AS term_at, {end}
            list_position(lowered, lower(s.latest_column)) AS latest_at,
            list_filter(v.specification ->> '$.votes.wide[*]',
                lambda entry: regexp_matches(entry, '[*?[]')) AS patterns,
            list_transform(list_concat(
                wide, s.subject_columns, ['subject', 'term', s.term_column, s.latest_column],
                v.specification ->> ['$.votes.name', '$.votes.party', '$.votes.ideology',
                    '$.votes.weight'],
                v.specification ->> '$.votes.attributes[*]',
                v.specification ->> '$.model.covariates[*]'), lambda entry: lower(entry)) AS used
        FROM irt._scoring s JOIN query_table(fit) f USING (serial)
            JOIN irt.versions v USING (serial), _header g
    ),
    _layout AS MATERIALIZED (
        SELECT subject_at, item_at, response_at, implied, {if dynamic} term_at, {end} latest_at, CASE
            WHEN subject_at[1] + item_at[1] IS NOT NULL
                AND (response_at IS NOT NULL OR implied IS NOT NULL) THEN NULL
            -- Numbered rows would pass for the keys of other subjects.
            WHEN wide IS NOT NULL AND subject_at IS NULL AND subject_columns <> ['subject']
                THEN error(concat(
                    'The new votes have no column ', irt._joined(subject_columns, ', '),
                    ', which keys the subjects of the fit. Add it, or one named subject.'))
            WHEN wide IS NOT NULL THEN asked
            ELSE error(concat(
                'The new votes have the columns ', irt._listed(names), '. They need ',
                irt._joined(subject_columns || item_columns || [response_column], ', '),
                ' as in the fit, or subject, item, response, or a column for each item.'))
        END AS wide,
        list_transform(asked, lambda entry: list_position(lowered, lower(entry))) AS wide_at,
        coalesce(len(patterns), 0) = 0 AS has_no_pattern
        FROM (
            SELECT *, wide || list_filter(names, lambda entry:
                NOT list_contains(used, lower(entry))
                AND coalesce(list_bool_or(list_transform(
                    patterns, lambda pattern: lower(entry) GLOB lower(pattern))), true)
            ) AS asked
            FROM _found
        )
    ),
    _long AS (
        SELECT
            CASE WHEN subject_at IS NULL THEN line::VARCHAR ELSE irt._key_at(cells, subject_at)
            END AS subject,
            {if dynamic} irt._key_at(cells, term_at) {else} NULL::VARCHAR {end} AS term,
            cells[latest_at] AS latest,
            wide IS NOT NULL AND has_no_pattern AS may_be_label,
            unnest(coalesce(wide, [irt._key_at(cells, item_at)])) AS item,
            unnest(CASE WHEN wide IS NULL THEN [coalesce(implied, cells[response_at])]
                ELSE list_select(cells, wide_at) END) AS response
        FROM (SELECT cells, row_number() OVER () AS line FROM query_table(given)), _layout
    )
SELECT subject, term, item, latest, response, may_be_label FROM _long
WHERE CASE
    WHEN response IS NULL THEN subject IS NOT NULL
    WHEN subject IS NULL OR item IS NULL THEN error(
        'A new vote has no subject or no item. Fill in its key, or leave the line out.')
    ELSE true
END;

-- One line for each subject of `lines`, numbered by `who`, with its `choices` among the `options`.
CREATE OR REPLACE MACRO irt._new_records(fit, lines, options) AS TABLE
WITH
    _lines AS NOT MATERIALIZED (FROM query_table(lines)),
    -- Each spelling of an item's response is read once.
    _read AS MATERIALIZED (
        SELECT
            item, response, code, i.item_index, c.choice,
            NOT list_contains(s.missing_codes, coalesce(code, '')) AS is_given,
            -- A column with other values than the fit's codes, such as an age, is no item.
            is_given AND (i.item_index IS NOT NULL OR NOT may_be_label OR bool_and(
                NOT is_given OR code IN (SELECT unnest(codes) FROM _choices)
            ) OVER (PARTITION BY item)) AS is_cast
        FROM (
            SELECT *, irt._key(lower(regexp_replace(response, '^\s+|\s+$', '', 'g'))) AS code
            FROM (SELECT DISTINCT item, response, may_be_label FROM _lines)
        )
        JOIN (
            SELECT s.missing_codes FROM irt._scoring s SEMI JOIN query_table(fit) f USING (serial)
        ) s ON true
        LEFT JOIN (SELECT item, item_index FROM query_table(options) WHERE level = 0) i USING (item)
        LEFT JOIN (SELECT item, choice, unnest(codes) AS code FROM query_table(options)) c
            USING (item, code)
    ),
    _coded AS NOT MATERIALIZED (
        SELECT v.subject, v.term, r.*
        FROM (
            FROM _lines WHERE latest IS NULL
            UNION ALL
            FROM _lines WHERE latest IS NOT NULL QUALIFY rank() OVER (
                PARTITION BY subject, term, item
                ORDER BY try_cast(latest AS DOUBLE) DESC, try_cast(latest AS TIMESTAMPTZ) DESC
            ) = 1
        ) v JOIN irt._as_small('_read') r
            ON v.item IS NOT DISTINCT FROM r.item AND v.response IS NOT DISTINCT FROM r.response
    ),
    _gathered AS MATERIALIZED (
        SELECT
            subject, term, list(choice) FILTER (choice IS NOT NULL) AS picked,
            list_unique(list(item_index) FILTER (choice IS NOT NULL))::BIGINT AS n_items,
            count(item_index) > 0 AS knows_an_item, bool_or(is_cast) AS has_cast,
            list(item) FILTER (is_cast AND item_index IS NULL) AS unknown_items,
            list(code) FILTER (is_cast AND choice IS NULL AND item_index IS NOT NULL) AS unknown_codes
        FROM _coded GROUP BY subject, term
    ),
    _records AS MATERIALIZED (
        SELECT
            * EXCLUDE (picked), row_number() OVER () AS who,
            CASE WHEN len(picked) > n_items THEN list_distinct(picked) ELSE picked END AS choices,
            len(choices) - n_items AS n_conflicts
        FROM _gathered
    ),
    _checked AS MATERIALIZED (
        SELECT CASE
            WHEN count(unknown_codes) > 0 THEN error(concat(
                'The new votes have response codes that the fit did not know: ',
                irt._listed(list_transform(
                    map_entries(list_histogram(flatten(list(unknown_codes) FILTER (
                        unknown_codes IS NOT NULL)))),
                    lambda e: concat('''', e.key, ''' (', e.value, ' votes)'))),
                '. Recode them, or set them to NULL.'))
            WHEN sum(n_conflicts) > 0 THEN error(concat(
                sum(n_conflicts), ' new votes conflict, such as those of the subject ''',
                min(subject) FILTER (n_conflicts > 0), ''' on the item ''', list_mode(list_select(
                    (SELECT list(item ORDER BY choice) FROM query_table(options)),
                    list_sort(arg_min(choices, subject) FILTER (n_conflicts > 0)))),
                '''. Keep one of each.'))
            WHEN bool_or(has_cast) AND NOT bool_or(knows_an_item) THEN error(concat(
                'This version has none of the items of the new votes: ',
                irt._listed(list_distinct(flatten(list(unknown_items)))),
                '. Spell their keys as in its items.'))
            ELSE true
        END AS is_sound
        FROM _records
    )
SELECT
    subject, term, who, choices, coalesce(len(choices), 0) AS n_votes,
    coalesce(list_unique(unknown_items), 0)::BIGINT AS n_unknown_items
FROM _records, _checked WHERE is_sound;

-- One line for each subject of the table `source`, scored against the version's items with no
-- refit. Votes on items that the version lacks are counted in `n_unknown_items`.
CREATE OR REPLACE MACRO irt.score_new(m, source, version := NULL, as_of := NULL, dim := 1) AS TABLE
WITH
    -- First, so that no name of ours can hide the user's table.
    _given AS NOT MATERIALIZED (FROM irt._as_cells(source)),
    _fit AS MATERIALIZED (FROM irt._find(m, version, as_of, dim, '{stamp}',
        kinds := ['scale', 'types'])),
    _new AS MATERIALIZED (FROM irt._new_votes('_fit', '_given')),
    {if occurrences}
    _of_levels AS MATERIALIZED (FROM _fit ANTI JOIN irt._occurrence_fits USING (serial)),
    _cast AS NOT MATERIALIZED (SELECT v.* FROM _new v, _of_levels),
    {else} _of_levels AS (FROM _fit), _cast AS (FROM _new), {end}
    _choices AS MATERIALIZED (SELECT *, answer + 1 AS choice FROM irt._levels('_of_levels')),
    _people AS MATERIALIZED (FROM irt._new_records('_fit', '_cast', '_choices')),
    _voters AS (SELECT who, unnest(choices) AS choice FROM _people),
    _scored AS (
        SELECT p.subject, p.term, x.axis, s.theta, s.sd, p.n_votes, p.n_unknown_items
        FROM _people p
        JOIN (
            SELECT unnest(range(coalesce(f.dim, 1), coalesce(f.dim, f.dims) + 1)) AS axis
            FROM _fit f
        ) x ON true
        LEFT JOIN irt._posterior('_fit', '_voters', '_choices') s
            ON s.who = p.who AND s.dim = x.axis
        {if occurrences}
        UNION ALL BY NAME SELECT *, 1 AS axis FROM irt._new_occurrences('_fit', '_new')
        {end}
    )
SELECT
    p.subject, p.term, p.axis::INTEGER AS dim, p.theta, p.sd, p.theta - irt._margin(p.sd) AS lower,
    p.theta + irt._margin(p.sd) AS upper, p.n_votes, p.n_unknown_items
FROM _scored p
ORDER BY try_cast(p.subject AS DOUBLE), p.subject, try_cast(p.term AS DOUBLE), p.term, p.axis;
