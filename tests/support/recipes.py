"""Commands as the docs spell them."""

import json
import shlex

from support.commands import run


def sqlirt_command(line, *more, exit_code=0):
    """What the command printed. `more` are further arguments, such as paths."""
    return run(*shlex.split(line), *more, code=exit_code).output


def sql_rows(database, query):
    return json.loads(sqlirt_command("sql --json", database, query))
