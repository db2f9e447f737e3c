"""pyarrow cannot pick rows out of runs, nor out of the views in which polars keeps text."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from rowfeed.formats.arrow.columns import is_list


def takeable(rows: Any) -> Any:
    """A table or a record batch with the same values, in types that have neither."""
    kinds = rows.schema.types
    wanted = [takeable_type(kind) for kind in kinds]
    for at in (at for at, kind in enumerate(kinds) if wanted[at] is not kind):
        values = pc.run_end_decode(rows[at]) if types.is_run_end_encoded(kinds[at]) else rows[at]
        rows = rows.set_column(at, rows.schema.field(at).with_type(wanted[at]), values.cast(wanted[at]))
    return rows


def takeable_type(kind: pa.DataType) -> pa.DataType:
    """`kind` itself if it has neither."""
    if types.is_primitive(kind):
        return kind
    if types.is_string_view(kind) or types.is_binary_view(kind):
        return pa.large_string() if types.is_string_view(kind) else pa.large_binary()
    if types.is_run_end_encoded(kind):
        return takeable_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        inner = [kind.storage_type]
    elif types.is_map(kind):
        inner = [kind.key_type, kind.item_type]
    elif types.is_struct(kind):
        inner = [part.type for part in kind]
    else:
        inner = [kind.value_type] if is_list(kind) or types.is_dictionary(kind) else []
    # Only a whole column can be decoded from runs.
    wanted = [part if types.is_run_end_encoded(part) else takeable_type(part) for part in inner]
    if wanted == inner:
        return kind
    if types.is_struct(kind):
        return pa.struct([part.with_type(own) for part, own in zip(kind, wanted, strict=True)])
    if types.is_map(kind):
        return pa.map_(*wanted)
    if types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, *wanted)
    return pa.large_list(*wanted) if is_list(kind) else wanted[0]
