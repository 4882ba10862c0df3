-- Finding a version and its rows. Conventions of all the macros:
--   * Every column is qualified, since a parameter of the same name would replace it.
--   * A public macro opens with the CTE `_fit`, materialised so that its errors are raised even
--     where the rest of the plan is empty. Helpers are given such CTEs by name.
--   * They use CASE, never the function `if`: DuckDB 1.4 cannot run that as 2.0 stores it.
--   * A macro's body resolves in the caller's database. Each public one therefore carries the
--     store's stamp, which `_find` compares with that of the tables it meets.

-- A key or label as the store spells it: 29147.0 is 29147.
CREATE OR REPLACE MACRO irt._key(x) AS regexp_replace(x::VARCHAR, '^(-?\d+)\.0+$', '\1');

-- Some of a list of texts, for a message.
CREATE OR REPLACE MACRO irt._listed(texts) AS
coalesce(nullif(array_to_string(list_sort(texts)[:12], ', '), ''), 'none');

-- One line that describes the version asked for, or an error.
CREATE OR REPLACE MACRO irt._find(m, version, as_of, dim, stamp) AS TABLE
SELECT
    CASE
        WHEN a.found_stamp <> stamp THEN error(
            'This macro belongs to another database than the current one, ' || current_database()
            || '. Run USE with the name of its database first, or read its view current_scores.')
        WHEN version IS NOT NULL AND as_of IS NOT NULL THEN error(
            'Both version and as_of are given. Give one of them.')
        WHEN a.newest IS NULL THEN error(concat(
            'The model ''', m, ''' has no version. Fit it, or use one of these models: ',
            irt._listed(a.models), '.'))
        WHEN a.wanted IS NULL AND as_of IS NOT NULL THEN error(concat(
            'The model ''', m, ''' had no published version at ', as_of, '. Give a later time.'))
        WHEN a.wanted IS NULL THEN error(concat(
            'The model ''', m, ''' has no published version. Publish one, or pass version := ',
            a.newest, '.'))
        WHEN a.found IS NULL THEN error(concat(
            'The model ''', m, ''' has no version ', irt._key(a.wanted), ' here: it was never ',
            'written, or was pruned. Its newest is ', a.newest, '.'))
        WHEN NOT list_contains(range(1, a.found.dims + 1), dim::DOUBLE) THEN error(concat(
            'The model ''', m, ''' has no dimension ', dim, '. Give dim from 1 to ',
            a.found.dims, '.'))
        ELSE a.found.serial
    END AS serial,
    unnest(a.found.facts), a.found.dims, a.is_export
FROM (
    SELECT
        any_value(s.stamp) AS found_stamp, any_value(s.is_export) AS is_export,
        any_value(p.wanted) AS wanted, list(DISTINCT v.model) AS models,
        max(v.version) FILTER (v.model = m::VARCHAR) AS newest,
        any_value({
            serial: v.serial, dims: v.dims,
            facts: {
                model: v.model, number: v.version, link: v.link, dynamic: v.dynamic,
                n_terms: v.n_terms, draws_stored: v.draws_stored, n_chains: v.n_chains,
                n_draws: v.n_draws, linked_to: v.linked_to
            }
        }) FILTER (v.model = m::VARCHAR AND v.version = p.wanted) AS found
    FROM irt.store s
    CROSS JOIN (
        SELECT coalesce(version::DOUBLE, arg_max(e.version, e.sequence)) AS wanted
        FROM irt.publications e
        WHERE e.model = m::VARCHAR AND (as_of IS NULL OR e.published_at <= as_of::TIMESTAMPTZ)
    ) p
    LEFT JOIN irt.versions v ON true
) a;

-- The lines of `ideal_points`. With `by_term`, a static score is repeated for each of its terms,
-- with that term's labels. A NULL `term` or `dim` keeps all.
CREATE OR REPLACE MACRO irt._points(fit, by_term, term, dim) AS TABLE
FROM (
    SELECT p.* FROM irt.ideal_points p
    JOIN query_table(fit) f
        ON p.serial = CASE WHEN f.dynamic OR f.n_terms = 0 OR NOT by_term THEN f.serial END
    UNION ALL
    SELECT p.* REPLACE (
        t.name AS name, t.term AS term, t.party AS party, t.ideology AS ideology,
        t.n_votes AS n_votes, t.weight AS weight, t.attributes AS attributes,
        t.term_order AS term_order
    )
    FROM (SELECT p.* FROM irt.ideal_points p SEMI JOIN query_table(fit) f USING (serial)) p
    JOIN (SELECT t.* FROM irt.term_labels t SEMI JOIN query_table(fit) f USING (serial)) t
        USING (point)
    WHERE by_term
) p
WHERE (dim IS NULL OR p.dim = dim::INTEGER) AND (term IS NULL OR p.term = irt._key(term));

-- The text of a label's value, given that text or its code.
CREATE OR REPLACE MACRO irt._value(fit, label, given) AS (
    SELECT coalesce(
        max(l.value) FILTER (l.value = irt._key(given)), max(l.value), irt._key(given))
    FROM irt.value_labels l SEMI JOIN query_table(fit) f USING (serial)
    WHERE given IS NOT NULL AND l.label = label AND irt._key(given) IN (l.code, l.value)
);

-- Whether a line's party and ideology pass the filters on them.
CREATE OR REPLACE MACRO irt._passes(fit, its_party, party, its_ideology, ideology) AS
(party IS NULL OR its_party = irt._value(fit, 'party', party))
AND (ideology IS NULL OR its_ideology = irt._value(fit, 'ideology', ideology));

-- One line: `label`, the stored label of that name or source column, or an error.
CREATE OR REPLACE MACRO irt._label(fit, given) AS TABLE
SELECT coalesce(
    max(l.label) FILTER (l.spelling = lower(given::VARCHAR)),
    error(concat(
        'This version has no attribute ''', given, '''. Name the column when you fit, or use ',
        'one of those stored: ', irt._listed(list(DISTINCT l.label)), '.'))
) AS label
FROM irt._label_names l SEMI JOIN query_table(fit) f USING (serial);

-- One line: `subject_index`, of the subject with that key or else that name, or an error.
CREATE OR REPLACE MACRO irt._subject(fit, given) AS TABLE
SELECT CASE
    WHEN given IS NULL THEN error('The subject is NULL. Give a key or a name.')
    WHEN count(*) = 0 THEN error(concat(
        'This version has no subject ''', given, '''. Give a key or a name from its scores; ',
        'the table dropped lists those left out.'))
    WHEN bool_or(p.subject = irt._key(given))
        THEN max(p.subject_index) FILTER (p.subject = irt._key(given))
    WHEN min(p.subject_index) = max(p.subject_index) THEN min(p.subject_index)
    ELSE error(concat(
        'Several subjects are named ''', given, '''. Give one of their keys: ',
        irt._listed(list(DISTINCT p.subject)), '.'))
END AS subject_index
FROM irt.ideal_points p SEMI JOIN query_table(fit) f USING (serial)
WHERE p.subject = irt._key(given) OR lower(p.name) = lower(given::VARCHAR);

-- `dim`, for the macros that answer for one dimension at a time.
CREATE OR REPLACE MACRO irt._one(dim) AS
coalesce(dim, error('dim is NULL. This macro answers for one dimension: give its number.'));

-- `serial`, for the macros that need what an export leaves out.
CREATE OR REPLACE MACRO irt._unless_export(serial, is_export, what) AS CASE
    WHEN is_export THEN error(
        'This file is an export, which holds no ' || what
        || '. Run the query on the database that it came from.')
    ELSE serial
END;
