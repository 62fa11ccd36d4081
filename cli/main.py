"""The `probworks` command. Each subcommand's module is imported only when it is called."""

import atexit
import gc
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

from .. import __version__
from ..science.errors import NoVerdictError, ProbworksError
from .options import launchpad_option

# Section of the help -> command -> (module below cli/, summary). In that module, the command is
# the attribute of the same name, with underscores for hyphens.
COMMANDS: dict[str, dict[str, tuple[str, str]]] = {
    "Campaigns": {
        "demo": ("demo", "Run a whole campaign on the bundled model."),
        "new": ("new", "Write a commented starter campaign."),
        "run": ("campaigns", "Submit a campaign, see it through, print the matrix."),
        "submit": ("campaigns", "Add a campaign and print its id."),
        "status": ("campaigns", "Show one campaign, or list them."),
        "wait": ("campaigns", "See a campaign through and return its exit code."),
        "logs": ("steering", "Print what a run or step wrote."),
        "rerun": ("steering", "Redo a run, or all that failed."),
        "extend": ("steering", "Add members to a campaign."),
        "cancel": ("steering", "Stop a campaign and its jobs."),
        "baseline": ("baseline", "Keep a reference ensemble for later campaigns."),
    },
    "Records": {
        "report": ("report", "Write the report as HTML, JUnit XML or Markdown."),
        "provenance": ("provenance", "Trace, compare or verify what produced a verdict."),
        "history": ("history", "Import, query and plot timings."),
    },
    "Operation": {
        "daemon": ("daemon", "Supervise all campaigns."),
        "worker": ("daemon", "Run tasks inside an allocation."),
        "db": ("database", "Start, stop, configure, back up or restore the launchpad."),
        "doctor": ("doctor", "Check the set-up, or a campaign file."),
        "completion": ("doctor", "Print a shell's completion script."),
    },
    "On files, with no database": {
        "judge": ("judge", "Judge stats files against an ensemble."),
        "compare": ("compare", "Compare two tables or datasets cell by cell."),
        "parity": ("parity", "Hold a model against pinned goldens."),
        "suite": ("suite", "Judge models with a file of tests."),
        "verify": ("verify", "Score forecasts."),
        "scorecard": ("scorecard", "Draw a scorecard of verification results."),
        "evaluate": ("evaluate", "Evaluate a masked-token model."),
    },
    "probtest's commands": {
        "init": ("probtest.init", "Write a configuration."),
        "perturb": ("probtest.perturb", "Write perturbed copies of input files."),
        "run-ensemble": ("probtest.run_ensemble", "Write and submit the members' run scripts."),
        "stats": ("probtest.stats", "Reduce model output to mean, max and min."),
        "tolerance": ("probtest.tolerance", "Derive tolerances from an ensemble."),
        "check": ("probtest.check", "Hold stats against a reference and tolerances."),
        "select-members": ("probtest.select_members", "Find few members that span the ensemble."),
        "check-plot": ("probtest.check_plot", "Plot differences beside tolerances."),
        "cdo-table": ("probtest.cdo_table", "Tabulate a member's cell-by-cell differences."),
        "cdo-table-reader": ("probtest.cdo_table", "Print such a table."),
        "performance": ("probtest.performance", "Store the timers of a log."),
        "performance-check": ("probtest.performance", "Hold timers against a reference."),
        "performance-meta-data": ("probtest.performance", "Plot a timer's change per revision."),
        "performance-plot": ("probtest.performance", "Plot a timer and its children."),
        "fof-compare": ("probtest.fof_compare", "Compare two feedback files."),
    },
}
_MODULES = {name: entry[0] for section in COMMANDS.values() for name, entry in section.items()}


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        attribute = cmd_name.replace("-", "_")
        command: click.Command = resolve_name(f"{__package__}.{_MODULES[cmd_name]}:{attribute}")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name, summary) for name, (_, summary) in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (ProbworksError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(getattr(error, "exit_code", ProbworksError.exit_code))
        except MemoryError:
            click.echo("Error: Out of memory. Give this process more, or less input.", err=True)
            ctx.exit(NoVerdictError.exit_code)
        except KeyboardInterrupt:
            ctx.exit(130)  # click's own code, 1, would read as a failed check


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"]})
@launchpad_option
@click.option("--log-level", default="INFO", help="For probtest's commands.")
@click.option(
    "--log-file",
    default="probtest.log",
    type=click.Path(path_type=Path),
    help="For probtest's commands.",
)
@click.version_option(__version__, prog_name="probworks")
def program(log_level: str, log_file: Path) -> None:
    """Did this port, compiler or commit change the model's answer, speed or skill?

    Start with `probworks demo`. Exit codes: 0 passed, 1 a check failed, 2 bad input or set-up,
    3 no verdict.
    """


def main() -> None:
    # Imports make many objects and no garbage: collecting less saves a sixth of a short command.
    gc.set_threshold(100_000, 50, 100)
    atexit.register(gc.freeze)
    program()
