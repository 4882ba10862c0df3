"""Makes the tables and functions in PostgreSQL, or brings them up to date, and spares the rest."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

from sqlirt.database import comments
from sqlirt.database.published import MACROS, OF_SCALES, SHOWN_TO, TABLES, Columns
from sqlirt.database.server import Server
from sqlirt.database.session import identifier, literal
from sqlirt.errors import WarehouseError
from sqlirt.outputs.warehouse.postgres import definitions
from sqlirt.outputs.warehouse.postgres.definitions import VIEWS, table_columns, table_of
from sqlirt.outputs.warehouse.postgres.functions import NAMES, functions

_FIRST_TABLES = (*OF_SCALES, "term_labels", "value_labels", "label_names")  # of the first release
_LOGS = ("publications", "runs")

_GRANTEE = "CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END"
_FUNCTIONS = f"""
    SELECT
        p.oid::bigint, p.proname::text, p.oid::regprocedure::text,
        format('%s(%s)', p.proname, pg_get_function_identity_arguments(p.oid)),
        pg_get_function_arguments(p.oid), pg_get_function_result(p.oid),
        p.proargnames[:p.pronargs], p.proargnames[p.pronargs + 1:],
        CASE WHEN p.proacl IS NOT NULL THEN ARRAY(SELECT {_GRANTEE} FROM aclexplode(p.proacl) g) END
    FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace WHERE n.nspname = $1 ORDER BY p.oid
"""


class _Found(NamedTuple):
    """A function in the schema. `roles` may call it, and are None where that was never changed."""

    oid: int
    name: str
    signature: str
    identity: str  # the same without the schema
    arguments: str
    result: str
    parameters: list[str]
    columns: list[str]
    roles: list[str] | None


def tables_in(server: Server, schema: str) -> dict[str, Columns]:
    tables: dict[str, Columns] = {}
    for table, column, kind in server.rows(
        "SELECT table_name::text, column_name::text, data_type::text "
        "FROM information_schema.columns WHERE table_schema = $1 ORDER BY ordinal_position",
        [schema],
    ):
        tables.setdefault(table, {})[column] = kind
    return tables


class Layout:
    """What is made for the first time replaces nothing, so a user's own objects are safe."""

    def __init__(self, server: Server, schema: str, columns: dict[str, Columns]) -> None:
        self._server, self._schema, self._columns = server, schema, columns

    def prepare(self, failure: str) -> None:
        tables = tables_in(self._server, self._schema)
        if is_new := "publisher" not in tables:
            # IF NOT EXISTS would need the right to create schemas, even where this one is there.
            if not self._server.rows(
                "SELECT 1 FROM pg_namespace WHERE nspname = $1", [self._schema]
            ):
                self._run("CREATE SCHEMA {irt}")
            self._run(*definitions.statements("tables.sql"))
            self._make_tables(_FIRST_TABLES)
        if "_layout" not in tables:
            self._run(*definitions.statements("access.sql"))
            self._make_tables(later := tuple(name for name in TABLES if name not in _FIRST_TABLES))
            self._grant_as_on_versions([*map(table_of, later), *_LOGS])
        tables = tables_in(self._server, self._schema)
        for name in TABLES:
            self._complete(name, tables.get(table_of(name), {}), failure)
        self._define(tables, is_new)

    def _make_tables(self, names: tuple[str, ...]) -> None:
        for name in names:
            self._run(*definitions.table(name, self._columns[name]))

    def _grant_as_on_versions(self, tables: list[str]) -> None:
        """Whoever could call the functions still can."""
        for (role,) in self._server.rows(
            f"SELECT DISTINCT {_GRANTEE} FROM pg_class c, aclexplode(c.relacl) g "
            "WHERE c.oid = $1::text::regclass AND g.privilege_type = 'SELECT'",
            [identifier(self._schema, "versions")],
        ):
            self._run(f"GRANT SELECT ON {', '.join(f'{{irt}}.{t}' for t in tables)} TO {role}")

    def _complete(self, name: str, found: Columns, failure: str) -> None:
        wanted = table_columns(name, self._columns[name])
        if not found or any(found.get(column, kind) != kind for column, kind in wanted.items()):
            raise WarehouseError(
                f"{failure} The table {self._schema}.{table_of(name)} there does not have the "
                "columns that sqlirt writes. Drop that schema, and the next run makes it anew."
            )
        self._run(*(definitions.addition(name, c, k) for c, k in wanted.items() if c not in found))
        if SHOWN_TO not in found:
            self._run(*definitions.row_security(name))

    def _define(self, tables: dict[str, Columns], is_new: bool) -> None:
        helpers = definitions.statements("lookup.sql")
        public = [each.definition(self._columns[each.name]) for each in functions(self._columns)]
        views = definitions.views(self._columns, {} if is_new else tables)
        remarks = list(self._comments())
        described = [comments.entries()["macro", name].description for name in NAMES]
        digest = hashlib.sha256(repr((helpers, public, views, remarks, described)).encode())
        stored = self._server.rows(self._placed("SELECT digest, functions FROM {irt}._layout"))
        if stored and stored[0][0] == digest.hexdigest():
            return
        before = self._functions()
        if stored:
            ours = [each for each in before if each.identity in stored[0][1]]
        else:  # the first release kept no list, and its functions are older than any namesake
            oldest = {each.name: each for each in reversed(before)}
            ours = [oldest[name] for name in OF_SCALES if name in oldest and not is_new]
        create = "CREATE" if is_new else "CREATE OR REPLACE"
        self._run(*(f"{create} {text}" for text in helpers))
        delegations = [self._retire(each) for each in ours]
        self._run(*(f"CREATE {text}" for text in public), *filter(None, delegations))
        known, roles = {each.oid for each in before}, {each.name: each.roles for each in ours}
        made = [each for each in self._functions() if each.name in NAMES and each.oid not in known]
        for each in made:
            text = literal(described[NAMES.index(each.name)])
            self._server.execute(f"COMMENT ON FUNCTION {each.signature} IS {text}")
            self._regrant(each.signature, roles.get(each.name))
        self._run(*(f"{create} {view}" for view in views), *remarks, "DELETE FROM {irt}._layout")
        names = ", ".join(literal(each.identity) for each in made)
        self._run(f"INSERT INTO {{irt}}._layout VALUES ('{digest.hexdigest()}', ARRAY[{names}])")

    def _functions(self) -> list[_Found]:
        return [_Found(*row) for row in self._server.rows(_FUNCTIONS, [self._schema])]

    def _regrant(self, signature: str, roles: list[str] | None) -> None:
        if roles is not None:
            self._server.execute(f"REVOKE ALL ON FUNCTION {signature} FROM PUBLIC")
            for role in roles:
                self._server.execute(f"GRANT EXECUTE ON FUNCTION {signature} TO {role}")

    def _retire(self, old: _Found) -> str | None:
        """Clear the way for a function with other parameters or columns.

        One that a user's view needs is renamed. What is returned makes it call its successor.
        """
        if self._server.attempt(f"DROP FUNCTION {old.signature}"):
            return None
        name = f"_{old.name}_{old.oid}"
        self._server.execute(f"ALTER FUNCTION {old.signature} RENAME TO {name}")
        passed = (f"{identifier(each)} := ${at}" for at, each in enumerate(old.parameters, 1))
        columns = ", ".join(identifier("a", column) for column in old.columns)
        return (
            f"CREATE OR REPLACE FUNCTION {{irt}}.{name}({old.arguments}) RETURNS {old.result} "
            "LANGUAGE sql STABLE AS "
            f"$body$ SELECT {columns} FROM {{irt}}.{old.name}({', '.join(passed)}) a $body$"
        )

    def _comments(self) -> Iterator[str]:
        """In the words that the store has for the same thing."""
        entries = comments.entries()
        about = {table_of(name): ("TABLE", "macro", name) for name in MACROS}
        about |= {name: ("VIEW", "view", name) for name in VIEWS}
        about |= {name: ("TABLE", "table", name) for name in _LOGS}
        tables = tables_in(self._server, self._schema)
        for relation, (kind, *key) in about.items():
            text = entries[key[0], key[1]].description
            text += " Here for each version that was published." if key[0] == "macro" else ""
            yield f"COMMENT ON {kind} {{irt}}.{relation} IS {literal(text)}"
            own = self._columns[VIEWS[relation]] if relation in VIEWS else tables[relation]
            for column in dict.fromkeys(("model", "version", *own)):
                owner = comments.ANY if column == "position" else key[1]  # the rows' order here
                if meaning := comments.meaning(owner, column):
                    place = f"{{irt}}.{identifier(relation, column)}"
                    yield f"COMMENT ON COLUMN {place} IS {literal(meaning)}"

    def _run(self, *statements: str) -> None:
        for statement in statements:
            self._server.execute(self._placed(statement))

    def _placed(self, statement: str) -> str:
        return statement.replace("{irt}", identifier(self._schema))
