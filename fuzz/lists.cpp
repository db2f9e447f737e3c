// Each line is a list that was written in a cell. What is written from its items is read back as they are.
#include "inputs/delimited.hpp"
#include "lists/written.hpp"
#include "sinks.hpp"

void fuzz(Input& input) {
  Sinks sinks(input);
  sinks.use_lists();
  const char* separators = input.one_of({"|;, ", ";", ",", " "});
  const auto text = input.rest();
  Spans lines = lines_of(view(text));
  for (size_t line = 0; line < lines.size(); ++line) {
    std::vector<char> cell(text.begin() + lines.starts[line], text.begin() + lines.limits[line]);
    cell.resize(cell.size() + kSlack);
    Scratch scratch;
    std::vector<Cell> items, again;
    if (split_list(trimmed({cell.data(), cell.size() - kSlack}), separators, scratch, items)) continue;
    std::string written = "[";
    for (const Cell item : items) append_item(item, true, written);
    CHECK(!split_list(scratch.keep(written + "]"), separators, scratch, again) && again == items);
  }

  Dialect dialect;
  dialect.separator = "\t", dialect.lines = true, dialect.order = {0};
  lines.repeat_to(sinks.fewest_rows);
  sinks.check([&](bool) {
    return std::make_unique<DelimitedStrip>(view(text), lines.starts.data(), lines.limits.data(),
                                            lines.size(), dialect);
  });
}
