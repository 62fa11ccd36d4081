"""The job script, from the bundled template or the user's own."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..science.errors import ProbworksError
from ..tasks.order import Order

TEMPLATE = "_frozen/job.sh.j2"
"""Where a campaign keeps the user's template."""


def job_script(
    template: Path | None, order: Order, resources: Mapping[str, Any], manifest: Path
) -> str:
    from ..templates.render import render, render_file

    command = shlex.join([sys.executable, "-P", "-m", "probworks.tasks.serve", str(manifest)])
    values = {
        "command": command,
        "campaign": order.campaign,
        "experiment": order.experiment,
        "build": order.build if order.alone else "",
        "kind": "run" if order.alone else "analysis",
        "resources": resources,
    }
    if template is None:
        return render("job.sh.j2", **values)
    script = render_file(template, **values)
    if not script.startswith("#!") or command not in script:
        raise ProbworksError(
            f"The job template {template} must begin with #! and run {{{{ command }}}}."
        )
    return script
