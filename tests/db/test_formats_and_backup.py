"""What is stored stays readable: format versions, migrations and backups."""

import subprocess
import zipfile

import pytest

from probworks.db import leases, records, schema
from probworks.db.identity import identify
from probworks.science.errors import ProbworksError
from tests.project import WRONG, outcomes


@pytest.fixture
def meta(database):
    yield database[schema.META]
    database[schema.META].update_one({"_id": "format"}, {"$set": {"format": 1}})


def test_a_newer_launchpad_or_campaign_is_refused(project, database, meta):
    name = project.write().submit()
    database.probworks_campaigns.update_one({"_id": name}, {"$set": {"format": 2}})
    assert "Upgrade probworks" in project.call("status", name, code=2).stderr

    meta.update_one({"_id": "format"}, {"$set": {"format": 2}})

    assert "The launchpad has format 2" in project.call("submit", project.file, code=2).stderr
    assert database.probworks_campaigns.count_documents({}) == 1


def test_migrations_run_in_order_under_the_lease_and_go_on_after_a_crash(
    database, meta, monkeypatch
):
    seen = []

    def step(version):
        def migrate(database):
            seen.append((version, leases.holder(database, leases.DAEMON) == identify()))
            if len(seen) == 2:
                raise KeyboardInterrupt

        return migrate

    monkeypatch.setattr(records, "FORMAT", 3)
    monkeypatch.setattr(schema, "MIGRATIONS", {1: step(1), 2: step(2)})
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        leases.acquire(database, leases.DAEMON)
        database[leases.LEASES].update_one({}, {"$set": {"holder": identify(other.pid)}})
        with pytest.raises(ProbworksError, match="Stop the older daemon"):
            schema.prepare(database)
    with pytest.raises(KeyboardInterrupt):
        schema.prepare(database)

    schema.prepare(database)

    assert seen == [(1, True), (2, True), (2, True)]
    assert meta.find_one()["format"] == 3 and not leases.holder(database, leases.DAEMON)


def test_a_lease_of_another_host_holds_until_it_runs_out(database):
    leases.acquire(database, "x")
    database[leases.LEASES].update_one({}, {"$set": {"holder.host": "login2"}})
    assert not leases.acquire(database, "x")

    database[leases.LEASES].update_one({}, [{"$set": {"until": {"$add": ["$$NOW", -1]}}}])

    assert leases.acquire(database, "x")


def test_a_backup_restores_records_baselines_and_a_campaign_that_can_go_on(project, database, home):
    ended = project.write(builds={"bad": WRONG}).run(code=1)
    project.call("baseline", "save", "port", "v1")
    project.write(cpu=None, reference=None, baseline="v1", name="nightly").submit()
    timings = project.json("history", "show", "--experiment", "port", "--build", "gpu")
    project.call("db", "backup", "all.zip")
    assert "--replace" in project.call("db", "restore", "all.zip", code=2).stderr
    with zipfile.ZipFile(project.folder / "all.zip") as archive:
        inside = max(archive.infolist(), key=lambda entry: entry.compress_size).header_offset + 200
    content = bytearray((project.folder / "all.zip").read_bytes())
    content[inside] ^= 0xFF
    (project.folder / "damaged.zip").write_bytes(content)
    assert "damaged" in project.call("db", "restore", "damaged.zip", "--replace", code=2).stderr
    assert len(project.json("status")) == 2
    database.client.drop_database(database)
    for file in (home / "baselines").iterdir():
        file.unlink()

    project.call("db", "restore", "all.zip")

    del ended["report"]
    assert project.json("status", "port") == ended
    assert project.json("history", "show", "--experiment", "port", "--build", "gpu") == timings
    assert outcomes(project.json("wait", "nightly")) == {"gpu": "pass"}
    assert outcomes(project.run()) == {"gpu": "pass"}
