"""`verify`: score forecasts, and merge the results."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..science.errors import ProbworksError
from .options import json_option, print_json
from .progress import progress

if TYPE_CHECKING:
    from ..science.verification.running import Outcome

# The job of WeatherBench-X's run_example_evaluation.py: what the flags change if there is no file.
_EXAMPLE: dict[str, Any] = {
    "metrics": ["rmse", "mse"],
    "variables": [
        "geopotential", "temperature", "u_component_of_wind", "v_component_of_wind",
        "specific_humidity", "2m_temperature", "mean_sea_level_pressure",
    ],
    "init_times": {"start": "2020-01-01", "stop": "2020-12-31", "step": 12},
    "lead_times": {"start": 0, "stop": 240, "step": 6},
    "aggregation": {
        "reduce": ["init_time", "latitude", "longitude"],
        "bins": [{"by": "regions", "regions": ["global", "northern-hemisphere"]}],
    },
}  # fmt: skip
_RANGE = {"start": "start", "stop": "stop", "frequency": "step"}


def _changes(before: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    """The keys of a configuration that the flags replace. Paths start where the command runs."""
    from ..science.verification.catalogue import beside

    changed: dict[str, Any] = {}
    for key in ("forecast", "truth", "output", "state"):
        if flags[key] is not None:
            path, old = beside(Path.cwd(), flags[key]), before.get(key)
            if key in ("output", "state") and "://" in path:
                raise ProbworksError(f"Results are written to local files, not to {path}.")
            changed[key] = old | {"path": path} if isinstance(old, dict) else path
    for key, prefix in (("init_times", "time"), ("lead_times", "lead_time")):
        given = {to: flags[f"{prefix}_{end}"] for end, to in _RANGE.items()}
        if given := {end: value for end, value in given.items() if value is not None}:
            old = before.get(key)
            changed[key] = (old if isinstance(old, dict) else {}) | given
    lists = {key: flags[key] for key in ("variables", "levels", "reduce_dims")}
    lists = {
        k: [x.strip() for x in v.split(",") if x.strip()] for k, v in lists.items() if v is not None
    }
    if "reduce_dims" in lists:
        changed["aggregation"] = before.get("aggregation", {}) | {
            "reduce": lists.pop("reduce_dims")
        }
    return changed | lists


def _take_beams_flags(words: list[str]) -> None:
    for word, following in zip(words, [*words[1:], ""], strict=False):
        flag, _, value = word.partition("=")
        if flag == "--direct_num_workers":
            os.environ["PROBWORKS_THREADS"] = value or following
        elif flag.startswith("-"):
            click.echo(f"{flag} is for Beam, and has no effect here.", err=True)


def _share(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    number, _slash, of = text.partition("/")
    if not (number.isdecimal() and of.isdecimal() and 1 <= int(number) <= int(of)):
        raise click.BadParameter("write it like 2/8, counting from 1")
    return int(number), int(of)


def _document(outcome: "Outcome") -> dict[str, Any]:
    from ..science.verification.field import spelled
    from ..science.verification.results import attributes

    attrs, scores = attributes(outcome.state), {}
    for name, field in outcome.state.values().items():
        labels = {dim: [spelled(label) for label in field.labels(dim)] for dim in field.dims}
        scores[name] = attrs[name] | {"labels": labels, "values": field.values.tolist()}
        if finding := outcome.findings.get(name):
            scores[name] |= {"outcome": finding.outcome, "summary": finding.summary}
    return attrs[""] | {"aggregation": outcome.name, "files": outcome.files, "scores": scores}


def _print(outcome: "Outcome") -> None:
    import numpy as np

    from ..science.verification.results import attributes

    attrs, values = attributes(outcome.state), outcome.state.values()
    about, width = attrs[""], max(map(len, values))
    title = f"{outcome.name}: " if outcome.name else ""
    click.echo(f"{title}{about['start_count']} starts, {about['period']}, on {about['grid']}")
    for name, field in values.items():
        found, notes = field.values[~np.isnan(field.values)], [f"{field.values.size} values"]
        ends = dict.fromkeys(f"{end(found):.4g}" for end in (np.min, np.max) if found.size)
        units = attrs[name].get("units", "1")
        notes += [f"{field.values.size - found.size} NaN"] * (found.size < field.values.size)
        if (q := outcome.inference.get(f"discovery.{name}")) is not None:
            notes.append(f"{q.values.sum()} significant")
        span = " to ".join(ends) + f" {units}" * (units != "1") if ends else "NaN"
        click.echo(f"  {name:{width}}  {span} ({', '.join(notes)})")
    if "not_in_truth" in about:
        click.echo(f"Not scored, since the truth lacks them: {about['not_in_truth']}")
    for name, finding in outcome.findings.items():
        click.echo(f"{finding.outcome.upper():5} {name}: {finding.summary}")
    if outcome.files:
        click.echo(f"Wrote {', '.join(map(str, outcome.files))}")


@click.command("combine")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path))
@click.option("--input_dir", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--output_dir", type=click.Path(path_type=Path), default=".", help="For MODE.zarr.")
@click.option("--mode", type=click.Choice(["deterministic", "probabilistic"]))
@click.option("-o", "--output", type=click.Path(path_type=Path), help="The Zarr store to write.")
def combine(
    files: tuple[Path, ...],
    input_dir: Path | None,
    output_dir: Path,
    mode: str | None,
    output: Path | None,
) -> None:
    """Merge result FILES, or those in a folder, into one Zarr store.

    Example: probworks verify combine --input_dir results --mode deterministic
    """
    from ..science.verification import combining

    paths = [*files, *(combining.result_files(input_dir) if input_dir else ())]
    output = output or output_dir / f"{mode or 'combined'}.zarr"
    taken = combining.combine(paths, output, mode)
    for path in (path for path in paths if path not in taken):
        click.echo(f"Left out {path}, which is not {mode}.")
    click.echo(f"Wrote {output} from {len(taken)} files")


class _Verify(click.Command):
    def make_context(self, info_name: Any, args: list[str], *more: Any, **extra: Any) -> Any:
        if args[:1] == ["combine"]:
            return combine.make_context(f"{info_name} combine", args[1:], *more, **extra)
        return super().make_context(info_name, args, *more, **extra)


@click.command(cls=_Verify)
@click.argument("words", nargs=-1, metavar="[CONFIG]")
@click.option("--prediction_path", "--forecast", "forecast", metavar="PATH", help="Zarr or NetCDF.")
@click.option("--target_path", "--truth", "truth", metavar="PATH")
@click.option("-o", "--output_path", "--output", "output", metavar="PATH", help="The scores.")
@click.option(
    "--aggregation_state_output_path", "--state", "state", metavar="PATH", help="The sums."
)
@click.option("--time_start", help="The first start time.")
@click.option("--time_stop", help="Excluded.")
@click.option("--time_frequency", help="Hours between starts.")
@click.option("--lead_time_start", help="Hours.")
@click.option("--lead_time_stop", help="Hours, excluded.")
@click.option("--lead_time_frequency", help="Hours.")
@click.option("--variables", help="Separated by commas, as are the next two.")
@click.option("--levels")
@click.option("--reduce_dims")
@click.option("--time_chunk_size", "--lead_time_chunk_size", type=int, expose_value=False,
              help="No effect: chunks follow the store.")  # fmt: skip
@click.option("--runner", help="No effect: the work is done here, on all cores.")
@click.option("--share", callback=_share, metavar="K/N", help="Score a share of the starts.")
@click.option("--add", metavar="PATTERN", help="Take the sums from the states of such shares.")
@json_option
def verify(
    words: tuple[str, ...],
    runner: str | None,
    share: tuple[int, int] | None,
    add: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Score forecasts as the YAML file CONFIG says. Flags replace its keys.

    Without CONFIG this is WeatherBench-X's example evaluation. With a margin, exit with 1 if the
    forecast is worse than the baseline. `verify combine` merges results.

    Example: probworks verify verify.yaml --output scores.nc
    """
    from ..science.settings import validate
    from ..science.verification.config import VerifyFile
    from ..science.verification.running import run
    from ..science.verification.stores import matching
    from ..science.yamlfile import parse_yaml
    from ..suites.record import EXIT_CODES, verdict

    path = Path(words[0]) if words and not words[0].startswith("-") else None
    beams = list(words[1:] if path else words)
    if beams and not beams[0].startswith("-"):
        raise click.UsageError(f"Give one CONFIG; {beams[0]} is a second.")
    _take_beams_flags(beams)
    if runner and "direct" not in runner.lower():
        click.echo(f"The work is done on this machine, not by {runner}.", err=True)
    if not path and not (
        flags["forecast"] and flags["truth"] and (flags["output"] or flags["state"])
    ):
        raise click.UsageError(
            "Give CONFIG, or --prediction_path, --target_path and --output_path."
        )
    if share and add:
        raise click.UsageError("Give either --share or --add.")
    given, root = parse_yaml(path) if path else (_EXAMPLE, None)
    if isinstance(given, dict):
        given = given | _changes(given, flags)
    folder, source = (path.absolute().parent, str(path)) if path else (Path.cwd(), "The flags")
    config = validate(VerifyFile, given, source=source, folder=folder, root=root)
    with progress("chunks") as show:
        outcomes = run(config, share=share, states=matching(add) if add else (), progress=show)
    if as_json:
        print_json([_document(outcome) for outcome in outcomes])
    for outcome in () if as_json else outcomes:
        _print(outcome)
    if found := [f.outcome for outcome in outcomes for f in outcome.findings.values()]:
        raise SystemExit(EXIT_CODES[verdict(found)])  # type: ignore[arg-type]
