// Lines of JSON into the sinks, by leaves of every form.
#include "inputs/json/strip.hpp"
#include "sinks.hpp"

json::Columns any_columns(Input& input) {
  json::Columns wanted{0, {}, {}, false};
  for (size_t count = input.number(1, 4); wanted.leaves.size() < count;) {
    json::Leaf leaf{wanted.count, {input.one_of({"a", "b", "c", "d"})}, {}, -1, input.flag(), false};
    if (input.number(0, 3) == 3) leaf.keys.push_back(input.one_of({"a", "b"}));
    const size_t form = input.number(0, 5);
    if (form == 2) leaf.shape = {2};
    if (form == 3) leaf.shape = {2, 2};
    if (form == 4) leaf.place = int64_t(wanted.leaves.size());
    leaf.is_list = form == 5;
    wanted.count += leaf.size();
    wanted.leaves.push_back(leaf);
  }
  wanted.read_odd_lines = [cells = wanted.count++](const std::vector<int64_t>& lines) {
    std::vector<json::OddLine> read;
    for (const int64_t line : lines)
      read.push_back({std::vector<std::string>(cells, "5"), line % 2 ? "bad" : ""});
    return read;
  };
  return wanted;
}

void fuzz(Input& input) {
  json::Columns wanted[2];
  wanted[0] = wanted[1] = any_columns(input);
  wanted[1].portable = true;
  const Sinks sinks(input);
  const auto text = input.rest();
  Spans lines = lines_of(view(text));
  lines.repeat_to(sinks.fewest_rows);
  sinks.check([&](bool portable) {
    return std::make_unique<json::JsonStrip>(view(text), lines.starts.data(), lines.limits.data(),
                                             lines.size(), wanted[portable]);
  });
}
