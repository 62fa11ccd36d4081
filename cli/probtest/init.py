"""`init`: write probtest.json from a template."""

import json
from pathlib import Path
from typing import Any

import click

from ...science.ensemble.configuration import parse_configuration
from ...science.errors import ProbworksError
from ...science.files import write_text
from . import log
from .command import AMOUNT, file_id_option, member_ids_option, member_type_option, probtest_command

_FOLDER = click.Path(resolve_path=True)
_ICON = ("ICON", "ICON.jinja")


@probtest_command("init")
@click.option("--codebase-install", type=_FOLDER, default="", help="The model's build folder.")
@click.option("--experiment-name", default="", help="The experiment, as in exp.NAME.run.")
@click.option("--reference", type=_FOLDER, default="", help="Folder of references and tolerances.")
@file_id_option
@click.option("--config", type=Path, default="probtest.json", help="The file to write.")
@click.option("--template-name", type=Path, default="ICON", help="A Jinja template of your own.")
@member_ids_option
@member_type_option
@click.option("--factor", type=AMOUNT, default=5.0, help="Multiplies the tolerances in a check.")
@click.option("--perturb-amplitude", type=AMOUNT, default=1e-14, help="Relative perturbation.")
@click.option("--timing-current", default="", help="Timing database of the run under test.")
@click.option("--timing-reference", default="", help="Timing database to hold it against.")
@click.option("--append-time", type=bool, default=False, help="Add to the timing database.")
def init(config: Path, template_name: Path, file_id: Any, **values: Any) -> None:
    """Write a configuration, by default for ICON.

    Example: probworks init --experiment-name r2b4 --file-id NetCDF '*atm_3d_ml*.nc'
    """
    from ...templates.render import render, render_file

    # Templates put the values between quotes, so text is escaped as JSON wants it.
    filled = {k: json.dumps(v)[1:-1] if isinstance(v, str) else v for k, v in values.items()}
    filled["member_num"] = values["member_ids"]
    if template_name.name in _ICON and not template_name.is_file():
        text = render("probtest/icon.json.j2", **filled)
    else:
        text = render_file(template_name, **filled)
    sections = parse_configuration(text, f"What {template_name} gives")
    default = sections.setdefault("default", {})
    if not isinstance(default, dict):
        raise ProbworksError(f"{template_name}: the section 'default' should hold keys.")
    default.update(file_id=file_id, member_ids=values["member_ids"], factor=values["factor"])
    if "member_num" in default:
        default["member_num"] = values["member_ids"]
    write_text(config, json.dumps(sections, indent=2))
    for name, given in (("experiment-name", values["experiment_name"]), ("file-id", file_id)):
        if not given:
            log.warning(f"--{name} is not set; later commands will need it as a flag.")
    log.info(f"Successfully wrote probtest configuration to {config}")
