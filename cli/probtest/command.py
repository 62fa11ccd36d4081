"""What probtest's commands share: the configuration, old flags, common flags and exit codes."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from ...science.ensemble import configuration
from ...science.errors import ProbworksError
from . import log

_SETTINGS = "probworks.settings"


class _Listed(click.ParamType[list[Any]]):
    """A JSON list or comma-separated text."""

    name = "list"

    def __init__(self, read: Callable[[Any], list[Any]]) -> None:
        self.read = read

    def convert(self, value: Any, param: click.Parameter | None, ctx: Any) -> list[Any]:
        try:
            items = self.read(value)
        except ProbworksError as error:
            self.fail(str(error), param, ctx)
        if not items and param and param.required:
            self.fail("the list is empty.", param, ctx)
        return items


STRINGS = _Listed(lambda value: [str(item) for item in configuration.as_list(value)])
MEMBERS = _Listed(configuration.as_members)


class _Amount(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: Any) -> float:
        number: float = super().convert(value, param, ctx)
        if not number < float("inf") or isinstance(value, bool):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


AMOUNT = _Amount(min=0)
"""A finite number that is not negative: a factor, a tolerance, an amplitude."""

member_ids_option = click.option(
    "--member-ids",
    type=MEMBERS,
    default="1,2,3,4,5,6,7,8,9,10",
    help="Members, such as 1,3,14.  [default: 1 to 10]",
)
member_type_option = click.option(
    "--member-type", default="", help="With 'mixed', {member_id} becomes mixed_7 instead of 7."
)
file_id_option = click.option(
    "--file-id",
    nargs=2,
    multiple=True,
    metavar="TYPE PATTERN",
    help="A type of file_specification and a quoted pattern below the output folder. Repeats.",
)


def file_specification() -> dict[str, dict[str, Any]]:
    """The configuration's file types, {type: specification}; empty if it has none."""
    return configuration.file_types(click.get_current_context().meta[_SETTINGS])


def called_with_old_names() -> bool:
    """Say whether a flag or key of the old generation, whose scripts expect its lines, is set."""
    ctx = click.get_current_context()
    return any(
        ctx.command.name in alias.commands and alias.old in ctx.meta[_SETTINGS]
        for alias in configuration.ALIASES
    )


def require_member_id(flag: str, template: str, count: int) -> None:
    """Refuse a name that `count` members would share."""
    if count > 1 and "{member_id}" not in template:
        raise click.UsageError(f"{flag} needs {{member_id}}, or all members share {template!r}.")


@contextmanager
def as_usage_error(prefix: str = "") -> Iterator[None]:
    try:
        yield
    except ProbworksError as error:
        raise click.UsageError(f"{prefix}{error}") from None


@contextmanager
def _exit_codes(ctx: click.Context) -> Iterator[None]:
    """Log an error and exit as probtest does: 2 for usage, 1 for all else."""
    try:
        yield
    except click.UsageError as error:
        log.error(error.format_message())
        ctx.exit(2)
    except BrokenPipeError:
        raise
    except (ProbworksError, OSError) as error:
        log.error(str(error))
        ctx.exit(1)


def _take_old_flag(alias: configuration.Alias, ctx: click.Context, _: Any, value: Any) -> None:
    """An old flag outranks the configuration, and yields to the current flag."""
    if value is not None and ctx.default_map is not None:
        with as_usage_error():
            ctx.default_map[alias.current] = alias.translate(value)
        ctx.meta[_SETTINGS][alias.old] = value


def _configured(param: click.Parameter, value: Any) -> Any:
    """Check a value's shape, which click takes for granted in a default."""
    if param.nargs == 2:
        fits = isinstance(value, list) and all(isinstance(v, list) and len(v) == 2 for v in value)
    elif isinstance(param.type, _Listed):
        fits = not isinstance(value, dict)
    elif param.multiple or param.name == "rules":
        fits = True
    else:
        fits = not isinstance(value, list | dict)
        value = str(value)
    if not fits:
        shape = "a list of [type, pattern]" if param.nargs == 2 else "a plain value"
        raise ProbworksError(f"{param.name} should be {shape}, not {value!s:.80}.")
    return value


class ProbtestCommand(click.Command):
    """A command that takes its defaults from probtest.json and also answers to its old flags.

    A `click.UsageError` exits with 2 and a `ProbworksError` with 1; both are logged.
    """

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        for alias in configuration.ALIASES:
            if name in alias.commands:
                flag = "--" + alias.old.replace("_", "-")
                switch = any(
                    param.name == alias.current and getattr(param, "is_flag", False)
                    for param in self.params
                )
                old = click.Option(
                    [f"{flag}/--no-{flag[2:]}" if switch else flag],
                    default=None,
                    hidden=True,
                    is_eager=True,
                    expose_value=False,
                    callback=partial(_take_old_flag, alias),
                )
                self.params.append(old)

    def _defaults(self, ctx: click.Context) -> dict[str, Any]:
        path = Path(os.environ.get("PROBTEST_CONFIG") or "probtest.json")
        ctx.meta[_SETTINGS] = {}
        if self.name == "init":
            return {}
        if not path.exists():
            log.warning(f"there is no configuration {path} in {Path.cwd()}, so only flags count.")
            return {}
        log.info(f"reading config file from {path}")
        with as_usage_error():
            sections = configuration.read_configuration(path)
        with as_usage_error(f"{path}: "):
            settings = ctx.meta[_SETTINGS] = configuration.settings_for(sections, str(self.name))
            return {
                param.name: _configured(param, settings[param.name])
                for param in self.params
                if param.expose_value
                and param.name in settings
                and not (param.required and settings[param.name] == "")
            }

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if set(ctx.help_option_names) & set(args):
            return super().parse_args(ctx, args)
        with _exit_codes(ctx):
            log.start(ctx, on_stderr="--json" in args)
            ctx.default_map = self._defaults(ctx)
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_codes(ctx):
            return super().invoke(ctx)


def probtest_command(name: str) -> Callable[[Callable[..., None]], ProbtestCommand]:
    return click.command(name, cls=ProbtestCommand)
