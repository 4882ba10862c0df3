"""The relations in PostgreSQL that a role must be able to read, to have read a model's votes."""

from sqlirt.database.server import Server, as_source

_NAMED = (
    "SELECT DISTINCT n.nspname::text, c.relname::text FROM pg_class c "
    "JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid"
)
_USED = (
    "FROM pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid "
    "WHERE r.ev_class = 'pg_temp.sqlirt_source'::regclass AND d.refobjid <> r.ev_class"
)


def relations_behind(server: Server, sources: tuple[str, ...]) -> set[tuple[str, str]]:
    """Each one's schema and name. None at all where any is in doubt, which lets nobody in."""
    parts = [_behind(server, source) for source in sources]
    return set().union(*parts) if all(parts) else set()


def _behind(server: Server, source: str) -> list[tuple[str, str]]:
    relation = as_source(source)
    if not server.attempt(f"SELECT FROM {relation} LIMIT 0"):
        return []
    if not server.attempt(f"CREATE TEMP VIEW sqlirt_source AS SELECT FROM {relation}"):
        is_name = relation == source and "(" not in source and " " not in source
        return server.rows(f"{_NAMED} = to_regclass($1)", [source]) if is_name else []
    # A function of the user's may read anything.
    calls = server.rows(f"SELECT 1 {_USED} AND d.refclassid = 'pg_proc'::regclass")
    found = server.rows(
        f"{_NAMED} IN (SELECT d.refobjid {_USED} AND d.refclassid = 'pg_class'::regclass)"
    )
    server.execute("DROP VIEW pg_temp.sqlirt_source")
    return [] if calls else found
