-- Who may read individuals, and the logs. A copy that the first release made gets this at its next push.

ALTER TABLE {irt}.versions
    ADD COLUMN individuals boolean NOT NULL DEFAULT false, ADD COLUMN revision text,
    ADD COLUMN dynamic boolean NOT NULL DEFAULT false, ADD COLUMN since bigint,
    ADD COLUMN dimensions jsonb NOT NULL DEFAULT '[]';

DROP FUNCTION IF EXISTS {irt}._find(text, bigint, bigint, text);

-- One row: a digest of the definitions, and the functions that were made from them.
CREATE TABLE {irt}._layout (digest text NOT NULL, functions text[] NOT NULL);

-- The store's logs, for the models that are here. A model without individuals has no messages.
CREATE TABLE {irt}.publications (
    model text, version bigint, published_at timestamptz, note text, sequence bigint
);

CREATE TABLE {irt}.runs (
    model text, command text, started_at timestamptz, finished_at timestamptz, outcome text,
    version bigint, message text
);

-- A row gives a role, and its members, the individuals of a model.
CREATE TABLE {irt}.readers (model text NOT NULL, role regrole NOT NULL);

-- The tables and views that a version's votes and labels were read from.
CREATE TABLE {irt}._sources (model text, version bigint, schema_name name, table_name name);

-- The versions whose individuals a role may read. It runs as its owner, so that a reader needs no
-- grant on the tables above. A privilege on a source counts only where it opens every row.
CREATE FUNCTION {irt}._readable(reader name) RETURNS TABLE (model text, version bigint)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT v.model, v.version FROM {irt}.versions v
    WHERE v.individuals
        OR pg_has_role(reader, (SELECT relowner FROM pg_class WHERE oid = v.tableoid), 'USAGE')
        OR EXISTS (
            SELECT FROM {irt}.readers g JOIN pg_roles r ON r.oid = g.role
            WHERE g.model = v.model AND pg_has_role(reader, r.oid, 'USAGE')
        )
        OR (
            SELECT bool_and(coalesce(
                has_schema_privilege(reader, n.oid, 'USAGE')
                AND has_table_privilege(reader, c.oid, 'SELECT') AND NOT c.relrowsecurity
                AND NOT EXISTS (
                    SELECT FROM pg_options_to_table(c.reloptions)
                    WHERE option_name = 'security_invoker'
                ), false))
            FROM {irt}._sources s
            LEFT JOIN pg_namespace n ON n.nspname = s.schema_name
            LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = s.table_name
            WHERE s.model = v.model AND s.version = v.version
        )
$$;

-- Which of a version's rows are the caller's: those for its 'readers', or those for 'others'.
CREATE FUNCTION {irt}._audience(m text, number bigint, needs_individuals boolean) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM {irt}._readable(current_user) r WHERE r.model = m AND r.version = number)
    THEN
        RETURN 'readers';
    ELSIF needs_individuals THEN
        RAISE insufficient_privilege USING MESSAGE = format(
            'The role %s may read the items and groups of the model %L, but not its individuals. '
            'That takes the right to read its votes, or a row in the table readers.',
            current_user, m);
    END IF;
    RETURN 'others';
END $$;

GRANT EXECUTE ON FUNCTION {irt}._readable, {irt}._audience TO PUBLIC;
