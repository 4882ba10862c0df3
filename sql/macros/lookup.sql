-- Finding a version and its rows. Conventions of all the macros:
--   * A public macro opens with the CTE `_fit`, materialised so that its errors are raised even
--     where the rest of the plan is empty. Helpers are given such CTEs by name.
--   * Its parameters appear only there, in the call of `_find`. DuckDB pastes an argument into the
--     body, where a caller's column `model` or `p.term` would silently turn into one of ours.
--   * A column with the name of a parameter is qualified, or the argument would replace it.
--   * They use CASE, never the function `if`: DuckDB 1.4 cannot run that as 2.0 stores it.
--   * They call private macros only, and no view, or a backup would not restore: see placement.py.
--   * A macro's body resolves in the caller's database. Each public one therefore carries the
--     store's stamp, which `_find` compares with that of the tables it meets.

-- A value as text. A time is in UTC, and midnight is its date.
CREATE OR REPLACE MACRO irt._spelt(x) AS CASE
    WHEN typeof(x) = 'TIMESTAMP WITH TIME ZONE' THEN replace(
        make_timestamp(epoch_us(x::VARCHAR::TIMESTAMPTZ))::VARCHAR, ' 00:00:00', '')
    WHEN typeof(x) LIKE 'TIMESTAMP%' THEN replace(x::VARCHAR, ' 00:00:00', '')
    ELSE x::VARCHAR
END;

-- A key or label as the store spells it: 29147.0 is 29147.
CREATE OR REPLACE MACRO irt._key(x) AS regexp_replace(x::VARCHAR, '^(-?\d+)\.0+$', '\1');

-- The same for a caller's argument.
CREATE OR REPLACE MACRO irt._argument(x) AS CASE
    WHEN typeof(x) LIKE '%]' THEN error(
        'An argument is the list ' || x::VARCHAR || '. Give one value, or filter with WHERE.')
    ELSE irt._key(irt._spelt(x))
END;

-- Some of a list of texts, for a message.
CREATE OR REPLACE MACRO irt._listed(texts) AS
coalesce(nullif(array_to_string(list_sort(texts)[:12], ', '), ''), 'none');

-- One line that describes the version asked for, or an error. It also carries the arguments: `dim`,
-- the filters, `by_term` for `_points`, and any two others as the list of texts `given`.
CREATE OR REPLACE MACRO irt._find(
    m, version, as_of, dim, stamp, term := NULL, party := NULL, ideology := NULL, by_term := false,
    given := NULL, also := NULL
) AS TABLE
WITH
    -- `coalesce` has no type until it has an argument, so DuckDB stops planning a macro here when
    -- it is defined. Each write defines the public ones again, and would take far longer.
    _asked AS MATERIALIZED (
        SELECT
            coalesce(m, NULL)::VARCHAR AS _model, version::DOUBLE AS _version,
            as_of::TIMESTAMPTZ AS _as_of, dim::DOUBLE AS _dim, irt._argument(term) AS _term,
            irt._argument(party) AS _party, irt._argument(ideology) AS _ideology,
            [irt._argument(given), irt._argument(also)] AS _given
    ),
    _wanted AS (
        SELECT coalesce(any_value(_version), arg_max(e.version, e.sequence) FILTER (
            e.model = _model AND (_as_of IS NULL OR e.published_at <= _as_of))) AS wanted
        FROM _asked LEFT JOIN irt.publications e ON true
    ),
    _known AS (
        SELECT
            any_value(w.wanted) AS wanted, list(DISTINCT v.model) AS models,
            max(v.version) FILTER (v.model = _model) AS newest,
            any_value({
                serial: v.serial,
                facts: {
                    model: v.model, number: v.version, link: v.link, dims: v.dims,
                    dynamic: v.dynamic, n_terms: v.n_terms, draws_stored: v.draws_stored,
                    n_chains: v.n_chains, n_draws: v.n_draws, linked_to: v.linked_to
                }
            }) FILTER (v.model = _model AND v.version = w.wanted) AS found
        FROM _asked CROSS JOIN _wanted w LEFT JOIN irt.versions v ON true
    ),
    _lacking AS (
        SELECT min(f.label) AS lacking
        FROM (
            SELECT unnest(['term', 'party', 'ideology']) AS label, found.serial AS serial,
                unnest([_term, _party, _ideology]) AS kept
            FROM _asked, _known
        ) f ANTI JOIN irt._label_names l ON l.serial = f.serial AND l.label = f.label
        WHERE f.kept IS NOT NULL
    ),
    _here AS (
        SELECT max(s.stamp) AS found_stamp, bool_or(s.is_export) AS is_export FROM irt.store s
    )
SELECT
    CASE
        WHEN found_stamp <> stamp THEN error(
            'This macro belongs to another database than the current one, ' || current_database()
            || '. Run USE with the name of its database first, or read its view current_scores.')
        WHEN _version IS NOT NULL AND _as_of IS NOT NULL THEN error(
            'Both version and as_of are given. Give one of them.')
        WHEN newest IS NULL THEN error(concat(
            'The model ''', _model, ''' has no version. Fit it, or use one of these models: ',
            irt._listed(models), '.'))
        WHEN wanted IS NULL AND _as_of IS NOT NULL THEN error(concat(
            'The model ''', _model, ''' had no published version at ', _as_of,
            '. Give a later time.'))
        WHEN wanted IS NULL THEN error(concat(
            'The model ''', _model, ''' has no published version. Publish one, or pass ',
            'version := ', newest, '.'))
        WHEN found IS NULL THEN error(concat(
            'The model ''', _model, ''' has no version ', irt._key(wanted), ' here: it was never ',
            'written, or was pruned. Its newest is ', newest, '.'))
        WHEN NOT list_contains(range(1, found.facts.dims + 1), _dim) THEN error(concat(
            'The model ''', _model, ''' has no dimension ', irt._key(_dim),
            '. Give dim from 1 to ', found.facts.dims, '.'))
        WHEN lacking IS NOT NULL THEN error(concat(
            'This version has no attribute ''', lacking, ''' to filter on. Name its column when ',
            'you fit, or leave out the filter.'))
        ELSE found.serial
    END AS serial,
    unnest(found.facts), is_export, _dim::INTEGER AS dim, _term AS term, _party AS party,
    _ideology AS ideology, by_term OR _term IS NOT NULL AS by_term, _given AS given
FROM _asked, _known, _lacking, _here;

-- The lines of `ideal_points` in the fit's `dim` and `term`, where those are not NULL. With
-- `by_term`, a static score is repeated for each of its terms, with that term's labels.
CREATE OR REPLACE MACRO irt._points(fit) AS TABLE
SELECT p.* FROM (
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
) p, query_table(fit) f
WHERE (f.dim IS NULL OR p.dim = f.dim) AND (f.term IS NULL OR p.term = f.term);

-- An aggregate over lines of `value_labels`: the text of a value given by its text or its code.
CREATE OR REPLACE MACRO irt._text(its_label, its_code, its_value, label, given) AS coalesce(
    max(its_value) FILTER (its_label = label AND its_value = given),
    max(its_value) FILTER (its_label = label AND its_code = given), any_value(given)
);

-- One line: the fit's `party` and `ideology`, and its `given` taken as `parties`, all as texts.
CREATE OR REPLACE MACRO irt._texts(fit) AS TABLE
SELECT
    irt._text(l.label, l.code, l.value, 'party', f.party) AS party,
    irt._text(l.label, l.code, l.value, 'ideology', f.ideology) AS ideology,
    [
        irt._text(l.label, l.code, l.value, 'party', f.given[1]),
        irt._text(l.label, l.code, l.value, 'party', f.given[2])
    ] AS parties
FROM query_table(fit) f
LEFT JOIN (SELECT l.* FROM irt.value_labels l SEMI JOIN query_table(fit) f USING (serial)) l
    ON true;

-- The lines of `_points` that pass the fit's filters on party and ideology.
CREATE OR REPLACE MACRO irt._filtered(fit) AS TABLE
SELECT p.* FROM irt._points(fit) p, irt._texts(fit) t
WHERE (t.party IS NULL OR p.party = t.party) AND (t.ideology IS NULL OR p.ideology = t.ideology);

-- One line: `label`, the stored label that the fit's first `given` names, or an error.
CREATE OR REPLACE MACRO irt._label(fit) AS TABLE
SELECT coalesce(
    max(l.label) FILTER (l.spelling = lower(f.given[1])),
    error(concat(
        'This version has no attribute ''', any_value(f.given[1]), '''. Name the column when you ',
        'fit, or use one of those stored: ', irt._listed(list(DISTINCT l.label)), '.'))
) AS label
FROM irt._label_names l JOIN query_table(fit) f USING (serial);

-- One line: `subject_index`, of the subject whose key or else name is at that `place` in the fit's
-- `given`, or an error. It is NULL where an optional subject is not given.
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
END AS subject_index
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
    WHEN is_export THEN error(
        'This file is an export, which holds no ' || what
        || '. Run the query on the database that it came from.')
    WHEN list_contains((SELECT list(_r.serial) FROM irt._reduced _r), its_serial) THEN error(
        'This version was pruned, and holds no ' || what
        || '. Use a newer one, and pin those that you will need whole.')
    ELSE its_serial
END;
