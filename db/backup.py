"""A launchpad as one file: a ZIP of each collection's BSON, and of the baselines' files."""

import json
import os
import shutil
import zipfile
import zlib
from itertools import islice
from pathlib import Path

import bson
from bson.codec_options import CodecOptions
from bson.errors import BSONError
from bson.raw_bson import RawBSONDocument

from ..science.errors import ProbworksError
from ..science.files import replacing
from . import leases, schema
from .home import private_folder
from .records import BASELINES, FORMAT, Database, refuse_newer

_RAW = CodecOptions(document_class=RawBSONDocument)
_INCOMING = "probworks_incoming."
_BOOKKEEPING = (schema.META, "fw_id_assigner")


def _collections(database: Database) -> list[str]:
    """Give them in an order in which what one refers to is never read before it.

    A backup is no snapshot. Tasks are read before their launches and attempts, and the id
    counters last, so that a campaign that was running can go on from the backup.
    """
    skipped = ("system.", _INCOMING, leases.LEASES)
    names = [name for name in database.list_collection_names() if not name.startswith(skipped)]
    early = ("probworks_campaigns", "workflows", "fireworks")
    return sorted(
        names,
        key=lambda name: (early.index(name) if name in early else 3, name == "fw_id_assigner"),
    )


def write_backup(database: Database, path: Path) -> int:
    """Give the number of documents written."""
    count = 0
    with replacing(path) as scratch:
        scratch.touch(0o600)
        with zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            names = _collections(database)
            archive.writestr("probworks.json", json.dumps({"format": FORMAT, "collections": names}))
            for index, name in enumerate(names):
                with archive.open(f"{index}.bson", "w", force_zip64=True) as entry:
                    for document in database.get_collection(name, _RAW).find(sort=[("_id", 1)]):
                        entry.write(bson.encode(document))
                        count += 1
            for file in set(map(Path, database[BASELINES].distinct("path"))):
                if file.exists():
                    archive.write(file, f"baselines/{file.name}")
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
    return count


def _load(database: Database, archive: zipfile.ZipFile) -> tuple[list[str], int]:
    """Read the whole backup into collections of other names."""
    manifest = json.loads(archive.read("probworks.json"))
    refuse_newer(manifest["format"], "The backup")
    count = 0
    for index, name in enumerate(manifest["collections"]):
        database.drop_collection(_INCOMING + name)
        incoming = database.create_collection(_INCOMING + name, _RAW)
        with archive.open(f"{index}.bson") as entry:
            documents = bson.decode_file_iter(entry, _RAW)
            while batch := list(islice(documents, 2000)):
                incoming.insert_many(batch)
                count += len(batch)
    for entry_name in archive.namelist():
        if entry_name.startswith("baselines/"):
            target = private_folder("baselines") / Path(entry_name).name
            with replacing(target) as scratch, scratch.open("wb") as file:
                shutil.copyfileobj(archive.open(entry_name), file)
            moved = {"$set": {"path": str(target)}}
            database[_INCOMING + BASELINES].update_many({"sha256": target.stem}, moved)
    return manifest["collections"], count


def restore_backup(database: Database, path: Path, *, overwrite: bool) -> int:
    """Give the number of documents restored. A damaged backup changes nothing."""
    present = _collections(database)
    if not overwrite and any(
        database[name].find_one() for name in present if name not in _BOOKKEEPING
    ):
        raise ProbworksError("This launchpad is not empty. --replace discards what it holds.")
    if any(leases.holder(database, name) for name in database[leases.LEASES].distinct("_id")):
        raise ProbworksError(
            "A daemon or a `probworks run` is at work on this launchpad. Stop it first."
        )
    try:
        with zipfile.ZipFile(path) as archive:
            names, count = _load(database, archive)
        for name in names:
            database[_INCOMING + name].rename(name, dropTarget=True)
    except (zipfile.BadZipFile, zlib.error, BSONError, KeyError, ValueError, EOFError) as error:
        raise ProbworksError(f"{path} is damaged, or no backup of probworks ({error}).") from None
    finally:
        for name in database.list_collection_names():
            if name.startswith(_INCOMING):
                database.drop_collection(name)
    for name in set(present) - set(names):
        database.drop_collection(name)
    schema.create_indexes(database)
    schema.prepare(database)
    return count
