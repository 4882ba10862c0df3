-- Finding a version and its rows. Conventions of all the macros:
--   * A public macro opens with the CTE `_fit`, materialised so that its errors are raised even
--     where the rest of the plan is empty. Helpers are given such CTEs by name.
--   * Its parameters appear only there, in the call of `_find`. DuckDB pastes an argument into the
--     body, where a caller's column `model` or `p.term` would silently turn into one of ours.
--   * A column with the name of a parameter is qualified, or the argument would replace it.
--   * Planning costs as much as a small answer, by the function and by the column. A macro's argument
--     and a SELECT's own alias are copied at each use, so a long one gets a subquery of its own.
--   * What only some models need stands between markers: see specialisation.py.
--   * They use CASE, never the function `if`: DuckDB 1.4 cannot run that as 2.0 stores it.
--   * They call private macros only, and no view, or a backup would not restore: see placement.py.
--   * A macro's body resolves in the caller's database. Each public one therefore carries the
--     store's stamp, which `_find` compares with that of the tables it meets.

-- A value of this type, from its plain text. A time is in UTC, and midnight is its date.
CREATE OR REPLACE MACRO irt._spelt_as(type, text) AS CASE
    WHEN NOT starts_with(type, 'TIMESTAMP') THEN text
    ELSE replace(CASE WHEN type = 'TIMESTAMP WITH TIME ZONE'
        THEN make_timestamp(epoch_us(text::TIMESTAMPTZ))::VARCHAR ELSE text END, ' 00:00:00', '')
END;

-- A user's table as `names` and `cells`, one line a row. To spell each column apart would take long
-- to plan where there are a thousand.
CREATE OR REPLACE MACRO irt._as_cells(source) AS TABLE
SELECT names, CASE
    WHEN contains(types::VARCHAR, 'TIMESTAMP')
        THEN list_transform(texts, lambda text, k: irt._spelt_as(types[k], text))
    ELSE texts
END AS cells
FROM (
    SELECT
        list_value(UNPACK(alias(COLUMNS(*)))) AS names,
        list_value(UNPACK(typeof(COLUMNS(*)))) AS types,
        list_value(UNPACK(COLUMNS(*)::VARCHAR)) AS texts
    FROM query_table(source)
);

-- A key or label as the store spells it: 29147.0 is 29147.
CREATE OR REPLACE MACRO irt._key(x) AS CASE
    WHEN contains(x::VARCHAR, '.0') THEN regexp_replace(x::VARCHAR, '^(-?\d+)\.0+$', '\1')
    ELSE x::VARCHAR
END;

-- The same for a list of a caller's arguments, each of them `_typed`.
CREATE OR REPLACE MACRO irt._typed(x) AS [typeof(x), x::VARCHAR];

CREATE OR REPLACE MACRO irt._texts(typed) AS list_transform(
    list_transform(typed, lambda entry: CASE
        WHEN suffix(entry[1], ']') THEN error(concat(
            'An argument is the list ', entry[2], '. Give one value, or filter with WHERE.'))
        ELSE irt._spelt_as(entry[1], entry[2])
    END),
    lambda entry: irt._key(entry)
);

-- The places in `names` of the first of two lists of columns that is all there, or NULL.
CREATE OR REPLACE MACRO irt._columns_at(names, fitted, plain) AS list_filter(
    list_transform([fitted, plain], lambda wanted: list_transform(
        wanted, lambda entry: list_position(names, lower(entry)))),
    lambda found: list_count(found) = len(found)
)[1];

CREATE OR REPLACE MACRO irt._joined(texts, mark) AS list_aggr(texts, 'string_agg', mark);

-- The key that those places make in one line of cells: NULL where a part of it is.
CREATE OR REPLACE MACRO irt._key_at(cells, places) AS CASE
    WHEN len(places) = 1 THEN irt._key(cells[places[1]])
    WHEN len(places) > 1 THEN list_reduce(
        list_transform(places, lambda place: irt._key(cells[place])), lambda x, y: x || '/' || y)
END;

-- Some of a list of texts, for a message.
CREATE OR REPLACE MACRO irt._listed(texts) AS
coalesce(irt._joined(list_sort(texts)[:12], ', '), 'none');

-- The same lines, which the planner now takes for one. After some joins its guess at a size is
-- wild, and it would hash the rows or the votes, which are many, to probe them with these few.
CREATE OR REPLACE MACRO irt._as_small(lines) AS TABLE
SELECT unnest(list(_line), max_depth := 2) FROM query_table(lines) _line;

-- A term as a number and as a time, which sort and compare as text cannot. Each is NULL for others.
CREATE OR REPLACE MACRO irt._term_number(term) AS try_cast(term AS DOUBLE);

CREATE OR REPLACE MACRO irt._term_date(term) AS
CASE WHEN term LIKE '____-__-__%' THEN try_cast(term AS TIMESTAMP) END;

-- The spellings, in lower case, that find a label's value: itself, its codes, and 'latest'.
CREATE OR REPLACE MACRO irt._spellings(text, codes, is_latest) AS list_transform(
    [text, CASE WHEN is_latest THEN 'latest' END] || coalesce(codes, []), lambda x: lower(x));

-- For each line of `typed` (serial, place, label, text): the `value` of that label which the text
-- names, or an error. An export without individuals has only its value labels to go by.
CREATE OR REPLACE MACRO irt._resolved(typed) AS TABLE
WITH
    _values AS (
        SELECT
            place, CASE label WHEN 'term' THEN p.term WHEN 'party' THEN p.party ELSE p.ideology END
                AS value,
            bool_or(p.code IS NULL) AS is_held, list(DISTINCT p.code) AS codes,
            max(p.term_order) = max(max(p.term_order)) OVER (PARTITION BY place) AS is_last
        FROM (
            SELECT serial, term, party, ideology, term_order, NULL AS code, NULL AS of_label
            FROM irt.ideal_points
            {if pooled} UNION ALL
            SELECT serial, term, party, ideology, term_order, NULL, NULL FROM irt.term_labels {end}
            UNION ALL
            SELECT serial, value, value, value, NULL, code, label FROM irt.value_labels
        ) p JOIN query_table(typed) t USING (serial)
        WHERE coalesce(of_label = label, true) GROUP BY 1, 2
    ),
    _matches AS (
        SELECT
            place, label, text, list(value) FILTER (is_held AND value IS NOT NULL) AS held,
            bool_or(is_held) AS has_subjects, coalesce(
                list(value) FILTER (value = text),
                list(value) FILTER (list_contains(codes, text)),
                list(value) FILTER (value IS NOT NULL AND list_contains(
                    irt._spellings(value, codes, is_last AND label = 'term'), lower(text)))
            ) AS found
        FROM query_table(typed) LEFT JOIN _values USING (place) GROUP BY place, label, text
    )
SELECT place, CASE
    WHEN has_subjects IS NOT true THEN coalesce(found[1], text)
    WHEN held IS NULL THEN error(concat(
        'This version has no attribute ''', label, ''' to filter on. Name its column when you ',
        'fit, or leave out the filter.'))
    WHEN len(found) = 1 AND list_contains(held, found[1]) THEN found[1]
    ELSE error(concat(
        'This version has no ', label, ' ''', text, '''. Give one of ', irt._listed(held), '.'))
END AS value
FROM _matches;

CREATE OR REPLACE MACRO irt._kind(dims, specification) AS CASE
    WHEN dims = 0 THEN 'classes'
    WHEN json_extract_string(specification, '$.model.classes') IS NOT NULL
        OR json_extract_string(specification, '$.model.inattentive') = 'true' THEN 'types'
    ELSE 'scale'
END;

CREATE OR REPLACE MACRO irt._other_macros(kind) AS CASE kind
    WHEN 'scale' THEN 'has no classes. Use scores, items or scores_by, or fit a model with classes.'
    WHEN 'classes' THEN concat('has latent classes and no ideal points. Use classes, memberships, ',
        'class_items, classes_by, classify_new or class_gain.')
    ELSE concat('mixes types, and this macro takes every subject to be spatial. Use classes_by, ',
        'scores_by_class or class_gain, or fit a model without classes.')
END;

-- One line that describes the version asked for, or an error. It also carries the arguments:
--   * `dim`, and the filters `term`, `party` and `ideology`;
--   * `by_term`, for `_points`;
--   * `given` and `also`, as the list of texts `given`;
--   * `pair_a` and `pair_b`, two more values of the label `pair_of`, as the list `pair`;
--   * `by_labels`, one name or a list of them, as the list `label_names`.
-- A macro that takes filters or a pair says `resolve`, and gets them as the store spells them.
-- The macro answers for these `kinds` of model, or with NULL for all: 'scale', 'classes', 'types'.
-- One that works `by_level` of the responses does not answer for follows or counts.
CREATE OR REPLACE MACRO irt._find(
    m, version, as_of, dim, stamp, term := NULL, party := NULL, ideology := NULL, by_term := false,
    given := NULL, also := NULL, pair_of := NULL, pair_a := NULL, pair_b := NULL, by_labels := NULL,
    kinds := ['scale'], by_level := false, resolve := false
) AS TABLE
WITH
    -- `coalesce` has no type until it has an argument, so DuckDB stops planning a macro here when
    -- it is defined. Each write defines the public ones again, and would take far longer.
    -- An argument appears once, since a subquery is planned as often as it is pasted.
    _asked AS MATERIALIZED (
        SELECT
            _model, _version, _as_of, typeof(_i) = 'VARCHAR' AS _is_text, irt._texts([
                irt._typed(_c), irt._typed(_d), irt._typed(_e), irt._typed(_f), irt._typed(_g),
                irt._typed(_a), irt._typed(_b), irt._typed(_i)
            ]) AS _texts,
            from_json(CASE WHEN suffix(typeof(_h), ']') THEN to_json(_h) ELSE json_array(_h) END,
                '["VARCHAR"]') AS _names
        FROM (
            SELECT
                coalesce(m, NULL)::VARCHAR AS _model, version::DOUBLE AS _version,
                as_of::TIMESTAMPTZ AS _as_of, dim AS _i, given AS _a, also AS _b,
                term AS _c, party AS _d, ideology AS _e, pair_a AS _f, pair_b AS _g, by_labels AS _h
        )
    ),
    _wanted AS (
        SELECT
            any_value(_model) AS _model,
            coalesce(any_value(_version), arg_max(e.version, e.sequence) FILTER (
                e.model = _model AND (_as_of IS NULL OR e.published_at <= _as_of))) AS wanted
        FROM _asked LEFT JOIN irt.publications e ON true
    ),
    _known AS (
        SELECT
            any_value(wanted) AS wanted, list(DISTINCT v.model) AS models,
            max(v.version) FILTER (v.model = _model) AS newest,
            any_value({
                serial: v.serial, specification: v.specification,
                facts: {
                    model: v.model, number: v.version, link: v.link, dims: v.dims,
                    dynamic: v.dynamic, n_terms: v.n_terms, draws_stored: v.draws_stored,
                    n_chains: v.n_chains, n_draws: v.n_draws, linked_to: v.linked_to
                }
            }) FILTER (v.model = _model AND v.version = wanted) AS found
        FROM _wanted LEFT JOIN irt.versions v ON true
    ),
    _judged AS (
        SELECT
            k.*, coalesce({if named_dims} d.dim, {end} try_cast(_axis AS DOUBLE),
                CASE WHEN _axis IS NOT NULL THEN 0 END) AS _dim
        FROM (
            SELECT
                *, _texts[8] AS _axis, found.facts.dims AS _dims,
                irt._kind(_dims, found.specification) AS _kind
            FROM _asked, _known
        ) k
        {if named_dims}
        LEFT JOIN irt.dimensions d ON d.serial = found.serial AND _is_text AND d.name = _axis
        {end}
    ),
    _unresolved AS (
        SELECT
            CASE
                WHEN found_stamp <> stamp THEN error(concat(
                    'This macro belongs to another database than the current one, ',
                    current_database(), '. Run USE with the name of its database first, or read ',
                    'its view current_scores.'))
                WHEN _version IS NOT NULL AND _as_of IS NOT NULL THEN error(
                    'Both version and as_of are given. Give one of them.')
                WHEN coalesce(list_contains(kinds::VARCHAR[], _kind), true) AND found IS NOT NULL
                    {if occurrences} AND NOT (by_level AND coalesce(list_contains({occurrences},
                        json_extract_string(found.specification, '$.model.likelihood')), false)) {end}
                    AND (_dim IS NULL OR list_contains(generate_series(1, _dims), _dim))
                    THEN found.serial
                ELSE error(concat('The model ''', _model, ''' ', CASE
                    WHEN newest IS NULL THEN concat(
                        'has no version. Fit it, or use one of these models: ',
                        irt._listed(models), '.')
                    WHEN wanted IS NULL AND _as_of IS NOT NULL THEN concat(
                        'had no published version at ', _as_of, '. Give a later time.')
                    WHEN wanted IS NULL THEN concat(
                        'has no published version. Publish one, or pass version := ', newest, '.')
                    WHEN found IS NULL THEN concat(
                        'has no version ', irt._key(wanted), ' here: it was never written, or was ',
                        'pruned. Its newest is ', newest, '.')
                    WHEN NOT list_contains(kinds::VARCHAR[], _kind) THEN irt._other_macros(_kind)
                    {if occurrences} WHEN by_level AND list_contains({occurrences},
                        json_extract_string(found.specification, '$.model.likelihood')) THEN concat(
                        'is of follows or counts, and this macro is not built for those. Use ',
                        'items, predict, held_out or dimension_gain.') {end}
                    ELSE concat(
                        'has no dimension ', _axis, '. Give dim from 1 to ', _dims,
                        {if named_dims} CASE
                            WHEN json_extract_string(found.specification, '$.model.loadings')
                                IS NOT NULL THEN ', or a name from the table dimensions'
                        END, {end} '.')
                END))
            END AS serial,
            unnest(found.facts), is_export, _dim::INTEGER AS dim,
            by_term OR _texts[1] IS NOT NULL AS by_term, _texts[6:7] AS given,
            _names AS label_names, _texts[:5] AS kept
        FROM _judged, (
            SELECT max(s.stamp) AS found_stamp, bool_or(s.is_export) AS is_export FROM irt.store s
        )
    ),
    _line AS MATERIALIZED (FROM _unresolved),
    _typed AS MATERIALIZED (
        FROM (
            SELECT
                serial, unnest([1, 2, 3, 4, 5]) AS place, unnest(kept) AS text,
                unnest(['term', 'party', 'ideology', pair_of, pair_of]) AS label
            FROM _line
        )
        WHERE text IS NOT NULL
    ),
    _resolved AS (
        SELECT f.* EXCLUDE (kept), r.kept
        FROM _line f, (SELECT map(list(place), list(value)) AS kept FROM irt._resolved('_typed')) r
    )
SELECT
    * EXCLUDE (kept), kept[1] AS term, kept[2] AS party, kept[3] AS ideology,
    [kept[4], kept[5]] AS pair
FROM query_table(CASE WHEN resolve THEN '_resolved' ELSE '_unresolved' END);

-- The lines of `ideal_points` in the fit's `dim` and `term`, where those are not NULL. With
-- `by_term`, a static score is repeated for each of its terms, with that term's labels.
CREATE OR REPLACE MACRO irt._points(fit) AS TABLE
SELECT p.* FROM {if pooled} (
    SELECT p.* FROM irt.ideal_points p
    SEMI JOIN query_table(fit) f
        ON p.serial = CASE WHEN f.dynamic OR f.n_terms = 0 OR NOT f.by_term THEN f.serial END
    UNION ALL
    SELECT p.* REPLACE (
        t.name AS name, t.term AS term, t.party AS party, t.ideology AS ideology,
        t.n_votes AS n_votes, t.weight AS weight, t.attributes AS attributes,
        t.term_order AS term_order
    )
    FROM (
        SELECT p.* FROM irt.ideal_points p SEMI JOIN query_table(fit) f
            ON p.serial = CASE WHEN f.by_term AND f.n_terms > 0 AND NOT f.dynamic THEN f.serial END
    ) p
    JOIN (
        SELECT t.* FROM irt.term_labels t
        SEMI JOIN query_table(fit) f ON t.serial = CASE WHEN f.by_term THEN f.serial END
    ) t USING (point)
) p JOIN query_table(fit) f ON true
{else} irt.ideal_points p JOIN query_table(fit) f USING (serial) {end}
WHERE (f.dim IS NULL OR p.dim = f.dim) AND (f.term IS NULL OR p.term = f.term);

-- The lines of `_points` that pass the fit's filters on party and ideology.
CREATE OR REPLACE MACRO irt._filtered(fit) AS TABLE
SELECT p.* FROM irt._points(fit) p, query_table(fit) f
WHERE (f.party IS NULL OR p.party = f.party) AND (f.ideology IS NULL OR p.ideology = f.ideology);

-- One line: `subject_index` and `subject_key`, of the subject whose key or else name is at that
-- `place` in the fit's `given`, or an error. They are NULL where an optional subject is not given.
CREATE OR REPLACE MACRO irt._subject(fit, place, optional := false) AS TABLE
SELECT CASE
    WHEN f.given[place] IS NULL AND optional THEN NULL
    WHEN keyed IS NOT NULL THEN keyed
    WHEN len(keys) = 1 THEN named
    WHEN keys IS NULL THEN error(concat(
        'This version has no subject ''', f.given[place], '''. Give a key or a name from its ',
        'scores; the table dropped lists those left out.'))
    ELSE error(concat(
        'Several subjects are named ''', f.given[place], '''. Give one of their keys: ',
        irt._listed(keys), '.'))
END AS subject_index, CASE WHEN keyed IS NULL THEN keys[1] ELSE f.given[place] END AS subject_key
FROM query_table(fit) f, (
    SELECT
        max(p.subject_index) FILTER (p.subject = g.given[place]) AS keyed,
        max(p.subject_index) AS named, list(DISTINCT p.subject) AS keys
    FROM irt.ideal_points p
    JOIN query_table(fit) g ON p.serial = CASE WHEN g.given[place] IS NOT NULL THEN g.serial END
    WHERE p.subject = g.given[place] OR lower(p.name) = lower(g.given[place])
);

-- The lines of `_points` of the subject that is given first, or all where an optional one is not.
CREATE OR REPLACE MACRO irt._points_of(fit, optional) AS TABLE
WITH _who AS MATERIALIZED (FROM irt._subject(fit, 1, optional))
SELECT p.* FROM irt._points(fit) p, _who w
WHERE w.subject_index IS NULL OR p.subject_index = w.subject_index;

-- `dim`, for the macros that answer for one dimension at a time.
CREATE OR REPLACE MACRO irt._one(dim) AS
coalesce(dim, error('dim is NULL. This macro answers for one dimension: give its number.'));

-- A version's serial, for the macros that need what an export leaves out and `prune` drops.
CREATE OR REPLACE MACRO irt._unless_export(its_serial, is_export, what) AS CASE
    WHEN is_export THEN error(concat(
        'This file is an export, which holds no ', what,
        '. Run the query on the database that it came from.'))
    WHEN list_contains((SELECT list(_r.serial) FROM irt._reduced _r), its_serial) THEN error(concat(
        'This version was pruned, and holds no ', what,
        '. Use a newer one, and pin those that you will need whole.'))
    ELSE its_serial
END;

-- The `item_index` of each item that was asked in the fit's `term`, or of all where it has none.
-- An item that recurs has no term of its own, so its votes tell. A static model keeps no vote's
-- term, so there they are those of the subjects with that term alone, where there are any.
CREATE OR REPLACE MACRO irt._items_in_term(fit) AS TABLE
WITH
    _all AS MATERIALIZED (
        SELECT i.item_index, i.term, i.first_answer, len(i.codes) AS n_levels
        FROM irt._item_parameters i SEMI JOIN query_table(fit) f USING (serial)
    ),
    _open AS MATERIALIZED (
        SELECT irt._unless_export(f.serial, f.is_export, 'votes to tell the terms of its items')
            AS serial, f.term
        FROM query_table(fit) f, (SELECT count(*) > count(term) AS recur FROM _all)
        WHERE CASE WHEN recur THEN f.term IS NOT NULL END
    )
{if dynamic or pooled},
    _voters AS (
        SELECT point FROM (
            SELECT point, p.term FROM irt.ideal_points p SEMI JOIN _open USING (serial)
            WHERE p.dim = 1 AND p.term IS NOT NULL
            {if pooled}
            UNION ALL SELECT point, t.term FROM irt.term_labels t SEMI JOIN _open USING (serial)
            {end}
        ) p, _open o
        GROUP BY point HAVING bool_or(p.term = o.term)
        QUALIFY count(*) = 1 OR min(count(*)) OVER () > 1
    )
SELECT i.item_index FROM _all i, query_table(fit) f WHERE f.term IS NULL OR i.term = f.term
UNION
SELECT item_index
FROM (
    SELECT item_index, first_answer + unnest(range(n_levels)) AS answer FROM _all WHERE term IS NULL
)
SEMI JOIN (
    SELECT answer FROM irt._stored_votes('_open') SEMI JOIN _voters USING (point)
) USING (answer)
{else} SELECT item_index FROM _all, (SELECT max(serial) AS asked FROM _open) WHERE asked IS NULL {end};
