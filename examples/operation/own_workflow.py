"""A campaign between two tasks of your own: `make` before it, and a printed verdict after it.

python own_workflow.py campaign.yaml "$(probworks db config)"
rlaunch -l "$(probworks db config)" rapidfire
"""

import sys
from pathlib import Path

from fireworks import Firework, LaunchPad, PyTask, Workflow

from probworks.launcher.compose import campaign_workflow

campaign, launchpad = Path(sys.argv[1]).absolute(), sys.argv[2]
ours = campaign_workflow(campaign, launchpad)
make = ["make", "-C", str(campaign.parent)]
before = Firework(PyTask(func="subprocess.check_call", args=[make]), name="compile")
after = Firework(PyTask(func="builtins.print", inputs=["probworks_verdict"]), name="tell")
links = {**ours.links, before.fw_id: ours.root_fw_ids, ours.leaf_fw_ids[0]: [after.fw_id]}
LaunchPad.from_file(launchpad).add_wf(Workflow([before, *ours.fws, after], links))
