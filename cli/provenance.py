"""`probworks provenance`: trace, compare, verify and export what produced a verdict."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..science.errors import NoVerdictError, ProbworksError
from .options import json_option, launchpad_option, open_database, print_json
from .report import require_part

if TYPE_CHECKING:
    from ..db.records import Campaign, Database
    from ..launcher.provenance.facts import Facts

MAX_LINES = 200
"""Of one list on the terminal. `--json` is never cut."""
MAX_LINEAGES = 10
_MAIN_PACKAGES = ("python", "probworks", "fireworks", "numpy", "netcdf4", "h5py", "xarray")

campaign_argument = click.argument("campaign", required=False)


class _ShowByDefault(click.Group):
    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        return super().resolve_command(ctx, args if args[0] in self.commands else ["show", *args])


@click.group(
    cls=_ShowByDefault,
    invoke_without_command=True,
    context_settings={"ignore_unknown_options": True},
    subcommand_metavar="[CAMPAIGN | COMMAND ...]",
)
@launchpad_option
@click.pass_context
def provenance(ctx: click.Context) -> None:
    """Trace each score of CAMPAIGN back to what produced it; by default the newest campaign.

    Example: probworks provenance gpu-port --json
    """
    if not ctx.invoked_subcommand:
        ctx.invoke(show)


def _open(name: str | None) -> tuple["Database", "Campaign"]:
    from ..launcher.current import current_campaign

    database = open_database()
    return database, current_campaign(database, name)


def _print_list(title: str, lines: Sequence[str]) -> None:
    more = [f"and {len(lines) - MAX_LINES:,} more; --json lists all"] * (len(lines) > MAX_LINES)
    click.secho(f"\n{title}", bold=True)
    click.echo(
        "\n".join(f"  {line}".replace("\n", "\n    ") for line in [*lines[:MAX_LINES], *more])
    )


def _values(values: Sequence[str]) -> str:
    more = f" and {len(values) - 5} more" if len(values) > 5 else ""
    return " | ".join(map(str.rstrip, values[:5])) + more if values else "(absent)"


def _subject(build: str, name: str) -> str:
    return f"[{build}] {name}" if build else name


def _lineages(trace: Mapping[str, Any]) -> Iterator[str]:
    """Give every score, failures first, and for the first few the attempts they rest on."""
    from ..launcher.provenance.lineage import lineage
    from ..reports.cells import gravest_first

    attempts = {attempt["id"]: attempt for attempt in trace["attempts"]}
    place = ("experiment", "build", "check", "name")
    ordered = sorted(trace["scores"], key=lambda score: gravest_first(score["outcome"]))
    for number, (attempt, scores) in enumerate(groupby(ordered, lambda score: score["attempt"])):
        if number == MAX_LINEAGES:
            yield "The other scores follow; --experiment or --json traces them."
        for score in scores:
            title = " / ".join(filter(None, map(score.get, place)))
            yield f"{score['outcome'].upper()} {title}: {score['summary']}"
        if attempt and number < MAX_LINEAGES:
            yield from lineage(attempt, attempts, trace["id"])


def _run_lines(trace: Mapping[str, Any]) -> list[str]:
    from ..launcher.provenance.lineage import describe

    runs = [attempt for attempt in trace["attempts"] if attempt["kind"] == "run"]
    runs.sort(key=lambda run: (bool(run["member"]), run["experiment"], run["build"], run["member"]))
    return [
        f"{run['id'].removeprefix(trace['id'] + '/')} {run['outcome']}: {describe(run)}"
        for run in runs
    ]


@provenance.command()
@campaign_argument
@click.option("--experiment", help="Trace only the scores and runs of this experiment.")
@json_option
@launchpad_option
def show(campaign: str | None, experiment: str | None, as_json: bool) -> None:
    """Trace CAMPAIGN. The word `show` may be left out."""
    from ..launcher.provenance.facts import facts, folded
    from ..launcher.provenance.trace import trace

    database, found = _open(campaign)
    require_part(found, experiment=experiment)
    traced = trace(database, found, experiment)
    if as_json:
        print_json(traced)
        return
    click.secho(f"Campaign {found['name']} ({found['_id']}): {found['state']}", bold=True)
    click.echo(f"Submitted {traced['created']} by {found['user']} from {found['file']}")
    click.echo(f"SHA-256 of the frozen definition: {found['definition_sha256']}")
    _print_list("Scores, and the attempts they rest on", list(_lineages(traced)) or ["none yet"])
    _print_list("Runs", _run_lines(traced) or ["none yet"])
    for topic, group in groupby(facts(database, found).items(), lambda fact: fact[0].topic):
        lines = [
            f"{_subject(who, key.name)}: {_values(values)}" for key, who, values in folded(group)
        ]
        if topic == "package":
            main = [line for line in lines if line.partition(":")[0] in _MAIN_PACKAGES]
            lines = [*main, f"and {len(lines) - len(main)} more; --json lists all"]
        _print_list(topic.capitalize(), lines)


def _side(database: "Database", text: str) -> tuple["Campaign", str]:
    """Read CAMPAIGN, CAMPAIGN:BUILD, or a BUILD of the newest campaign."""
    from ..db.records import find_campaign

    try:
        return find_campaign(database, text), ""
    except ProbworksError:
        name, colon, build = text.rpartition(":")
        campaign = find_campaign(database, name or None)
        if not colon and all(entry["name"] != build for entry in campaign["builds"]):
            raise
    require_part(campaign, build=build)
    return campaign, build


@provenance.command()
@click.argument("a")
@click.argument("b")
@json_option
@launchpad_option
def diff(a: str, b: str, as_json: bool) -> None:
    """Show what changed between two campaigns, or two builds.

    A build is CAMPAIGN:BUILD, or just BUILD in the newest campaign.

    Example: probworks provenance diff gpu-port:cpu gpu-port:gpu
    """
    from ..launcher.provenance.facts import differences, facts, folded_differences, of_build

    database = open_database()
    sides = [_side(database, a), _side(database, b)]
    if bool(sides[0][1]) != bool(sides[1][1]):
        raise ProbworksError(
            f"Of {a!r} and {b!r} one is a campaign and one a build. Name two alike."
        )
    found: list[Facts] = []
    for campaign, build in sides:
        whole = facts(database, campaign, scores=True)
        found.append(of_build(whole, build) if build else whole)
    changed = differences(*found)
    first, second = (f"{campaign['_id']}:{build}".rstrip(":") for campaign, build in sides)
    same = len(found[0] | found[1]) - len(changed)
    if as_json:
        print_json({"a": first, "b": second, "differences": changed, "same": same})
        return
    click.echo(f"- {first}\n+ {second}")
    for topic, group in groupby(folded_differences(changed), lambda change: change["topic"]):
        lines = [
            f"{_subject(c['build'], c['name'])}\n- {_values(c['a'])}\n+ {_values(c['b'])}"
            for c in group
        ]
        _print_list(topic.capitalize(), lines)
    click.echo(f"\nFacts that differ: {len(changed):,}. Equal: {same:,}.")


@provenance.command()
@campaign_argument
@json_option
@launchpad_option
def verify(campaign: str | None, as_json: bool) -> None:
    """Hash the inputs, executables and results of CAMPAIGN again.

    Exits with 1 if a file changed or is gone, and with 3 if one can be vouched for only in part.
    """
    from ..launcher.provenance.rehash import rehash

    database, found = _open(campaign)
    states = rehash(database, found)
    counts = Counter(states.values())
    faults = [(file, state) for file, state in states.items() if state != "intact"]
    if as_json:
        problems = [{**file._asdict(), "state": state} for file, state in faults]
        intact = not faults
        print_json({"id": found["_id"], "intact": intact, "counts": counts, "problems": problems})
    else:
        tally = ", ".join(f"{count:,} {state}" for state, count in counts.most_common())
        click.echo(f"Campaign {found['_id']}, {len(states):,} pinned files: {tally}.")
        for state in sorted(counts.keys() - {"intact"}):
            lines = [f"{file.role} {file.path}" for file, own in faults if own == state]
            _print_list(state.capitalize(), lines)
    if counts["changed"] or counts["missing"]:
        raise SystemExit(1)
    if counts["unreadable"]:
        raise NoVerdictError("Some files cannot be read.")
    if counts["sampled"]:
        raise NoVerdictError(
            "No change was found, but the sampled files were pinned by size and pieces only."
        )


@provenance.command()
@campaign_argument
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="A new folder or .zip file.  [default: CAMPAIGN-ID.crate.zip]",
)
@click.option("--data", is_flag=True, help="Copy inputs and results in, not only their hashes.")
@click.option("--license", "license_", default="Not stated", help="The crate's licence.")
@json_option
@launchpad_option
def export(
    campaign: str | None, output: Path | None, data: bool, license_: str, as_json: bool
) -> None:
    """Write CAMPAIGN as an RO-Crate."""
    from ..launcher.provenance.crate import write_crate
    from ..launcher.provenance.trace import trace

    database, found = _open(campaign)
    output = output or Path(f"{found['_id']}.crate.zip")
    write_crate(trace(database, found), output, with_data=data, license_=license_)
    if as_json:
        print_json({"id": found["_id"], "crate": output.absolute()})
    else:
        click.echo(output)
