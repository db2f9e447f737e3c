// Dialects that the `Splitter` binding lets through.
#pragma once

#include "input.hpp"
#include "inputs/delimited.hpp"

inline rowfeed::Dialect any_dialect(Input& input) {
  rowfeed::Dialect dialect;
  dialect.separator = input.one_of({",", ";", "\t", " ", "::", ", ", " | ", "\xc2\xa6"});
  dialect.quote = input.one_of({'"', '"', '\'', '\0'});
  dialect.escape = input.one_of({'\0', '\0', '\\'});
  dialect.end_mark = input.one_of({'\0', '\0', ';'});
  dialect.format = input.one_of<rowfeed::NumberFormat>({{'.', 0}, {',', '.'}, {'.', ','}, {',', ' '}});
  dialect.lines = input.number(0, 7) == 7;
  dialect.written_fields = dialect.lines ? input.number(1, 2) : input.one_of({3, 1, 2, 4, 70});
  dialect.fields = dialect.written_fields - (input.flag() && dialect.written_fields > 1);
  dialect.cut_at_first = input.flag(), dialect.ragged = input.flag();
  dialect.doubts_quotes = input.flag(), dialect.keeps_gap_rows = input.flag();
  if (input.flag()) dialect.header = {"a"};
  dialect.order = {0, int64_t(dialect.fields) - 1, int64_t(input.number(0, dialect.fields)) - 1};
  for (size_t count = input.flag() ? dialect.written_fields : 0; dialect.spans.size() < count;)
    dialect.spans.emplace_back(5 * dialect.spans.size(), 5 * dialect.spans.size() + 4);
  return dialect;
}
