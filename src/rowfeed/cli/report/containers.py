"""What holds the pictures or clips."""

from typing import Any

from rowfeed.cli.report.sampling import rows_at_hand
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.formats.tar.table import SampleTable
from rowfeed.readers.any_format import format_by_suffix
from rowfeed.storage.archives.folders import archive_kind
from rowfeed.storage.remote.urls import is_in_archive
from rowfeed.table.prepared.table import PreparedTable


def describe_container(data: Dataset | Stream) -> dict[str, Any]:
    """`kind` is "tar", "zip", a table's format or "files". Shards have `members`, by what each holds."""
    sample = rows_at_hand(data)
    assert sample is not None
    table = sample.origin.table
    table = table.inner if isinstance(table, PreparedTable) else table
    files = table.files if isinstance(data, Dataset) else data.source.files
    if isinstance(table, SampleTable):
        members = {name: member.kind for name, member in table.sample_columns.members.items()}
        return {"kind": "tar", "files": len(files), "members": members}
    name = files[0].name if files else table.name
    archive = name.rpartition("::")[2] if is_in_archive(name) else name
    kind = archive_kind(archive) or (format_by_suffix(name) or "csv" if files else "files")
    return {"kind": kind, "files": len(files) or None}
