#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/tables.hpp"
#include "inputs/json/document.hpp"
#include "inputs/json/shape.hpp"
#include "inputs/json/strip.hpp"

namespace rowfeed {
namespace {

using LeafParts =
    std::tuple<size_t, std::vector<std::string>, std::vector<size_t>, std::optional<size_t>, bool, bool>;

// In the form of `Shape.to_json`.
nb::tuple described(const json::Shape& shape) {
  const char* names[json::Shape::kTypes] = {"float", "int", "str", "bool"};
  uint64_t scalars = 0;
  nb::list types, lengths;
  for (int type = 0; type < json::Shape::kTypes; ++type) {
    scalars += shape.scalars[type];
    if (shape.scalars[type]) types.append(names[type]);
  }
  nb::dict fields;
  for (size_t k = 0; k < shape.fields.size(); ++k)
    fields[to_str(shape.keys->names[k])] = described(shape.fields[k]);
  for (const auto& [length, count] : shape.lengths) lengths.append(nb::make_tuple(length, count));
  const nb::object element = shape.element ? nb::object(described(*shape.element)) : nb::none();
  return nb::make_tuple(scalars, shape.words, types, shape.objects, fields, lengths, element);
}

nb::tuple json_shape(const Bytes& text, const Indices& starts, const Indices& limits, size_t most_keys,
                     size_t most_inner_keys, size_t most_in_all, int deepest,
                     const std::vector<std::string>& only, bool portable) {
  check_rows(text, starts, limits);
  json::FoundShape found;
  {
    const nb::gil_scoped_release released;
    found = json::find_shape(view(text), starts.data(), limits.data(), starts.size(),
                             {most_keys, most_inner_keys, most_in_all, deepest}, only, portable);
  }
  if (found.has_too_many) return nb::make_tuple(nb::none(), to_numpy(std::vector<int64_t>()));
  return nb::make_tuple(described(found.shape), to_numpy(std::move(found.odd_lines)));
}

std::vector<json::OddLine> odd_lines(const nb::callable& read, const std::vector<int64_t>& lines) {
  const nb::gil_scoped_acquire held;
  std::vector<json::OddLine> found;
  for (auto& [cells, problem] :
       nb::cast<std::vector<std::pair<std::vector<std::string>, std::string>>>(read(lines)))
    found.push_back({std::move(cells), std::move(problem)});
  return found;
}

Rows json_rows(const Bytes& text, const Indices& starts, const Indices& limits, size_t width,
               const std::vector<LeafParts>& leaves, const nb::callable& read_odd, bool portable) {
  check_rows(text, starts, limits);
  json::Columns wanted{
      width, {}, [read_odd](const auto& lines) { return odd_lines(read_odd, lines); }, portable};
  for (const auto& [column, keys, shape, place, as_floats, is_list] : leaves) {
    wanted.leaves.push_back({column, keys, shape, place ? int64_t(*place) : -1, as_floats, is_list});
    require(!keys.empty() && wanted.leaves.back().size(), "a leaf is empty");
  }
  return {starts.size(), [text, starts, limits, wanted = std::move(wanted)] {
            return std::make_unique<json::JsonStrip>(view(text), starts.data(), limits.data(), starts.size(),
                                                     wanted);
          }};
}

// Each range begins at `place`. Gives the place after the last, and whether that lies between a list's rows.
std::pair<int64_t, bool> json_as_lines(const Vector<uint8_t>& text, const Indices& starts,
                                       const Indices& limits, int64_t place,
                                       const std::optional<std::string>& field) {
  check_rows(Bytes(text), starts, limits);
  const nb::gil_scoped_release released;
  json::Place after = load<json::Place>(&place);
  for (size_t i = 0; i < starts.size(); ++i)
    after = json::rewrite_as_lines(reinterpret_cast<char*>(text.data()) + starts(i),
                                   size_t(limits(i) - starts(i)), load<json::Place>(&place), field);
  return {load<int64_t>(&after), after.in_list && !after.depth && !after.in_string};
}

}  // namespace

void bind_json(nb::module_& module) {
  module.def("json_as_lines", json_as_lines, nb::arg().noconvert(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none());
  module.def("json_shape", json_shape);
  module.def("json_rows", json_rows);
}

}  // namespace rowfeed
