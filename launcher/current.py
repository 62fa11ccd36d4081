"""A campaign's record, brought up to date when nobody is supervising it."""

from ..db import leases
from ..db.records import Campaign, Database, find_campaign
from ..db.task import ACTIVE, among, unrecorded
from .conclude import ENDED, conclude, reopen
from .watch import Sighting, Watch, collect


def is_supervised(database: Database, campaign: str) -> bool:
    return any(leases.holder(database, name) for name in (campaign, leases.DAEMON))


def current_campaign(database: Database, name: str | None) -> Campaign:
    """Find a campaign, taking in what stock launchers and finished jobs have done meanwhile."""
    campaign = find_campaign(database, name)
    name = campaign["_id"]
    stirring = (among([name], ACTIVE), unrecorded([name]))
    if campaign["state"] in ENDED and any(
        database.fireworks.find_one(q, ["_id"]) for q in stirring
    ):
        reopen(database, name)
        campaign = find_campaign(database, name)
    if campaign["state"] != "running" or leases.holder(database, name):
        return campaign
    collect(database, campaign)
    Watch(database, campaign, None, Sighting()).look()
    return find_campaign(database, name) if conclude(database, campaign) else campaign
