"""Runs the command line in this process."""

from click.testing import CliRunner

from sqlirt.cli import app


def run(*arguments, code=0):
    """An exception that would have been a traceback fails the test."""
    result = CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result
