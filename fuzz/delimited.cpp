// Delimited rows into the sinks. They are those that were found or, as under a stale index, any lines.
#include "dialects.hpp"
#include "sinks.hpp"

void fuzz(Input& input) {
  Dialect dialects[2];
  dialects[0] = dialects[1] = any_dialect(input);
  dialects[1].portable = true;
  const Sinks sinks(input);
  const bool is_stale = input.flag();
  const auto text = input.rest();
  Spans rows;
  if (is_stale) {
    rows = lines_of(view(text));
  } else {
    const FoundRows found = find_rows(view(text), 0, text.size(), true, dialects[0], true);
    for (size_t row = 0; row < found.starts.size(); ++row)
      rows.add(found.starts[row], row + 1 < found.starts.size() ? found.starts[row + 1] : found.end);
  }
  rows.repeat_to(sinks.fewest_rows);
  const auto open = [&](bool portable) {
    return std::make_unique<DelimitedStrip>(view(text), rows.starts.data(), rows.limits.data(), rows.size(),
                                            dialects[portable]);
  };
  sinks.check(open);

  // A row that is split by itself has the cells that it has in a strip.
  const auto strip = open(false), single = open(true);
  Cell cells[kStripRows];
  if (Faults faults; strip->advance(faults)) {
    strip->cells(1, cells);
    for (size_t slot = 0; slot < std::min<size_t>(strip->size, 8); ++slot) {
      const auto [fields, problem] = single->fields(strip->rows[slot]);
      const auto field = size_t(dialects[0].order[1]);
      CHECK(!problem && cells[slot] == (field < fields.size() ? fields[field] : kEmptyCell));
    }
  }
  if (rows.size()) single->fields(rows.size() - 1);
}
