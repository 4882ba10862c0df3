"""The functions that stand for the macros in PostgreSQL. Each picks rows that were pushed.

In a body, `$name` is a parameter, which is qualified since a column of its name would win, and
`q` is the line that `_asked` gives.

PostgreSQL takes a new version for one row, and would pair subjects in a nested loop, whose time
grows with their square. So two tables of subjects meet in a FULL JOIN, which it must hash or merge.
"""

from dataclasses import dataclass, field
from string import Template

from sqlirt.database.cells import FILTERS
from sqlirt.database.published import MACROS, OF_CLASSES, SHOWN_TO, Columns
from sqlirt.database.session import identifier
from sqlirt.outputs.warehouse.postgres.definitions import (
    as_in_macro,
    declared,
    selected,
    table_columns,
)

NAMES = (*MACROS, "trajectory", "changes")

_NEED_INDIVIDUALS = ("scores", "ranks", "trajectory", "changes", "memberships")
_TYPES = {
    "version": "bigint DEFAULT NULL",
    "dim": "bigint DEFAULT 1",
    "term": "anycompatible DEFAULT NULL::text",
    "since": "anycompatible DEFAULT NULL::text",
    "as_of": "timestamptz DEFAULT NULL",
}
_OURS = f"a.model = $m AND a.version = q.number AND a.{SHOWN_TO} IN ('all', q.audience)"
_IN_DIM = "(a.dim = $dim OR $dim IS NULL)"
_PASSES = (
    "jsonb_build_object('term', a.term, 'party', a.party, 'ideology', a.ideology) @> q.filters"
)


@dataclass(frozen=True)
class Function:
    """`rows` is what follows FROM q. It has the answer's columns in `a`, but for those `computed`.

    `resolved` are further arguments, by their name in `q`. Working one out may raise an error.
    """

    name: str
    rows: str
    first: dict[str, str] = field(default_factory=dict)  # parameters, with their types
    filters: tuple[str, ...] = ()
    last: tuple[str, ...] = ()
    resolved: dict[str, str] = field(default_factory=dict)
    computed: dict[str, str] = field(default_factory=dict)

    def definition(self, columns: Columns) -> str:
        """What follows CREATE. The first statement raises even where the second has no rows."""
        # The first release's parameters keep their places.
        dim = () if self.name in OF_CLASSES else ("dim",)
        usual = ("version", *dim, *self.filters, "as_of", *self.last)
        types = {"m": "text", **self.first} | {n: _TYPES.get(n, "text DEFAULT NULL") for n in usual}
        filters = (f"${label}::text" if label in self.filters else "NULL" for label in FILTERS)
        resolved = "".join(f", {value} AS {name}" for name, value in self.resolved.items())
        asked = (
            f"SELECT q.*{resolved} FROM {{irt}}._asked($m, $version, $as_of, "
            f"{'$dim' if dim else 1}, '{self.name}', "
            f"{self.name in _NEED_INDIVIDUALS}, {', '.join(filters)}) q"
        )
        columns, renamed = as_in_macro(columns)
        body = (
            f"{asked};\nWITH q AS MATERIALIZED ({asked})\n"
            f"SELECT {selected(columns, self.computed | renamed)}\nFROM q {self.rows}"
        )
        qualified = {name: identifier(self.name, name) for name in types}
        parameters = ", ".join(f"{identifier(name)} {kind}" for name, kind in types.items())
        return (
            f"FUNCTION {{irt}}.{self.name}({parameters})\n"
            f"RETURNS TABLE ({declared(columns, json='jsonb')}) LANGUAGE sql STABLE AS $body$\n"
            f"{Template(body).substitute(qualified)}\n$body$"
        )


def functions(layout: dict[str, Columns]) -> list[Function]:
    return [
        Function(
            "scores",
            f", {_by_term(layout, _HAS_TERM)} a WHERE {_OURS} AND {_IN_DIM} AND {_PASSES} "
            "ORDER BY a.position, a.dim",
            filters=FILTERS,
        ),
        Function(
            "trajectory",
            f", {_by_term(layout, 'true')} a WHERE {_OURS} AND {_IN_DIM} AND a.subject = q.who "
            "ORDER BY a.place, a.dim",
            {"subject": "anycompatible"},
            resolved={"who": "{irt}._subject($m, q.number, $subject::text)"},
            computed={"pooled": "NOT q.is_dynamic"},
        ),
        _ITEMS,
        _groups("scores_by", "ARRAY[$attribute]", {"attribute": "text"}),
        _groups("scores_by", "$attribute", {"attribute": "text[]"}),
        *(_groups(f"scores_by_{label}", f"ARRAY['{label}']", {}) for label in FILTERS),
        _polarization(layout),
        _ranks(layout),
        _changes(layout),
        *(_of_classes(name) for name in OF_CLASSES if name != "classes_by"),
        _CLASSES_BY,
    ]


_HAS_TERM = "jsonb_exists(q.filters, 'term')"

_ITEMS = Function(
    "items",
    f"""JOIN {{irt}}.all_items a ON {_OURS}
    WHERE {_IN_DIM} AND (NOT {_HAS_TERM} OR a.term = q.filters ->> 'term' OR a.item IN (
        SELECT t.item FROM {{irt}}.all_item_terms t, q
        WHERE t.model = $m AND t.version = q.number AND t.term = q.filters ->> 'term'))
    ORDER BY a.position, a.dim""",
    filters=("term",),
    resolved={"held": "{irt}._held($m, q.number, 'items', '{}', q.filters)"},
)


_CLASSES_BY = Function(
    "classes_by",
    f"JOIN {{irt}}.all_classes_by a ON {_OURS} WHERE a.attribute = q.label ORDER BY a.position",
    {"attribute": "text"},
    resolved={"label": "{irt}._label($m, q.number, $attribute)"},
)


def _of_classes(name: str) -> Function:
    return Function(name, f"JOIN {{irt}}.all_{name} a ON {_OURS} ORDER BY a.position")


def _by_term(layout: dict[str, Columns], is_wanted: str) -> str:
    """Where `is_wanted`, a static score is repeated for each of its terms, with their labels."""
    columns = [*table_columns("scores", layout["scores"]), SHOWN_TO]
    picked = ", ".join(
        f"CASE WHEN t.subject IS NULL THEN s.{name} ELSE t.{name} END AS {name}"
        if column in layout["term_labels"]
        else f"s.{name}"
        for column, name in zip(columns, map(identifier, columns), strict=True)
    )
    wanted = f"(SELECT {is_wanted} FROM q)"
    # OFFSET keeps the caller's conditions from making it a LEFT JOIN.
    return f"""(
        SELECT {picked}, coalesce(t.position, s.position) AS place
        FROM {_of_version("scores")} s
        FULL JOIN {_of_version("term_labels", wanted)} t ON t.subject = s.subject OFFSET 0
    )"""


def _of_version(name: str, condition: str = "true", number: str = "number") -> str:
    return (
        f"(SELECT * FROM {{irt}}.all_{name} r WHERE r.model = $m "
        f"AND r.version = (SELECT {number} FROM q) AND {condition})"
    )


def _groups(name: str, labels: str, first: dict[str, str]) -> Function:
    """The cells of the crosstab of the labels and the filters, named by the labels alone."""
    own = name.removeprefix("scores_by_")
    wanted = f"{{irt}}._labels($m, q.number, {labels})"
    typed = "CASE WHEN 'term' = ANY (q.wanted) THEN a.{} END".format
    return Function(
        name,
        f"""JOIN {{irt}}.all_crosstabs a ON {_OURS}, LATERAL (
            SELECT
                CASE WHEN count(*) = 1 THEN min(p.part)
                    ELSE string_agg(coalesce(p.part, ''), '/' ORDER BY p.i) END AS value,
                jsonb_object_agg(p.label, p.part) AS labels,
                array_agg((
                    SELECT min(l.position) FROM {{irt}}.all_value_labels l
                    WHERE (l.model, l.version, l.label, l.value) = ($m, q.number, p.label, p.part)
                ) ORDER BY p.i) AS place
            FROM (
                SELECT u.*, a.labels ->> u.label AS part
                FROM unnest(q.wanted) WITH ORDINALITY u(label, i)
            ) p
        ) g
        WHERE a.dim = $dim AND a.labels::jsonb @> q.filters
            AND jsonb_exists_all(a.labels::jsonb, q.held) AND a.labels::jsonb - q.held = '{{}}'
        ORDER BY g.place, a.position""",
        first,
        filters=tuple(label for label in FILTERS if label != own),
        resolved={
            "wanted": wanted,
            "held": f"{{irt}}._held($m, q.number, 'scores_by', {wanted}, q.filters)",
        },
        computed={"value": "g.value", own: "g.value", "labels": "g.labels"}
        | {column: typed(column) for column in ("term_number", "term_date")},
    )


def _polarization(layout: dict[str, Columns]) -> Function:
    columns = _shared(layout, "polarization")
    return Function(
        "polarization",
        f"""JOIN (
            SELECT {columns}, NULL::text[] AS sides FROM {{irt}}.all_polarization
            UNION ALL SELECT {columns}, ARRAY["left", "right"] FROM {{irt}}.all_gaps
        ) a ON {_OURS}
        WHERE a.dim = $dim AND a.sides IS NOT DISTINCT FROM q.sides ORDER BY a.position""",
        last=("left", "right"),
        resolved={"sides": "{irt}._sides($m, q.number, $left, $right)"},
    )


def _ranks(layout: dict[str, Columns]) -> Function:
    columns = _shared(layout, "ranks")
    return Function(
        "ranks",
        f"""JOIN (
            SELECT {columns}, '{{}}'::jsonb AS filters FROM {{irt}}.all_ranks
            UNION ALL SELECT {columns}, filters::jsonb FROM {{irt}}.all_ranks_within
        ) a ON {_OURS}
        WHERE a.dim = $dim AND {_PASSES}
            AND a.filters = CASE WHEN q.is_dynamic THEN q.filters - 'term' ELSE q.filters END
        ORDER BY a.position""",
        filters=FILTERS,
        resolved={"held": "{irt}._held($m, q.number, 'ranks', '{}', q.filters)"},
    )


def _changes(layout: dict[str, Columns]) -> Function:
    """`b` is the score before, `n` the new one, and `a` what the subject's own votes did."""
    in_dim = "r.dim = $dim"
    own_votes = _of_version("own_votes", f"{in_dim} AND (SELECT has_own_votes FROM q)")
    as_new = "{0}.subject = n.subject AND coalesce({0}.term, '') = coalesce(n.term, '')".format
    earlier = "({irt}._earlier($m, q.number, $since::text))"
    either = "CASE WHEN n.subject IS NULL THEN b.{0} ELSE n.{0} END".format
    computed = {
        name: either(identifier(name)) for name in layout["changes"] if name in layout["scores"]
    }
    computed |= {f"{name}_before": f"b.{name}" for name in ("theta", "sd")}
    computed |= {f"{name}_after": f"n.{name}" for name in ("theta", "sd")}
    return Function(
        "changes",
        f"""CROSS JOIN (
            {_of_version("scores", in_dim, "earlier")} b
            FULL JOIN {_of_version("scores", in_dim)} n ON {as_new("b")}
            FULL JOIN {own_votes} a ON {as_new("a")}
        )
        WHERE q.who IS NULL OR n.subject = q.who
        ORDER BY n.position, b.position""",
        {"since": _TYPES["since"]},
        last=("subject",),
        resolved={
            "earlier": f"{earlier}.number",
            "has_own_votes": f"{earlier}.has_own_votes",
            "who": "CASE WHEN $subject IS NOT NULL THEN {irt}._subject($m, q.number, $subject) END",
        },
        computed=computed | {"change": "n.theta - b.theta"},
    )


def _shared(layout: dict[str, Columns], name: str) -> str:
    return ", ".join(map(identifier, [*table_columns(name, layout[name]), SHOWN_TO]))
