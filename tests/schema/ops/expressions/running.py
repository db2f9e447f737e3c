"""Expressions run on Arrow tables, without a reader."""

import pyarrow as pa

from rowfeed.schema.naming import ColumnNames
from rowfeed.schema.ops.cells import ColumnType
from rowfeed.schema.ops.expressions.expression import Expression, Operand


def kind_of(array):
    return "text" if array.type == pa.string() else "time" if pa.types.is_timestamp(array.type) else "number"


def columns_of(names):
    return ColumnNames(dict.fromkeys(names, ColumnType()), "table.csv")


def compiled(text, table, condition=False):
    operands = {name: Operand(kind_of(table[name])) for name in table.column_names}
    option = "where=" if condition else "derive="
    return Expression(text, option).compile(columns_of(operands), operands, condition=condition)


def run(program, table):
    arrays = {read: table[read.name].combine_chunks() for read in program.reads}
    arrays = {read: one.cast(pa.int64()) if one.type == pa.bool_() else one for read, one in arrays.items()}
    return program.run(arrays, len(table))


def outcome(text, **columns):
    table = pa.table(columns)
    return run(compiled(text, table), table)


def values(text, **columns):
    found = outcome(text, **columns)
    assert not found.failures
    return found.values.to_pylist()
