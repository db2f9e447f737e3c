// A document becomes the same lines in two parts as in one, and lines have one shape however they are read.
#include "inputs/json/document.hpp"
#include "inputs/json/shape.hpp"
#include "sinks.hpp"

std::string described(const json::Shape& shape) {
  std::string out = "(" + std::to_string(shape.words) + " " + std::to_string(shape.objects);
  for (const uint64_t count : shape.scalars) out += " " + std::to_string(count);
  for (const auto& [length, count] : shape.lengths)
    out += std::to_string(length) + "x" + std::to_string(count);
  for (size_t k = 0; k < shape.fields.size(); ++k) {
    CHECK(k < shape.keys->names.size());
    out += std::string(shape.keys->names[k]) + described(shape.fields[k]);
  }
  return out + (shape.element ? described(*shape.element) : "") + ")";
}

void fuzz(Input& input) {
  const bool is_document = input.flag();
  const auto field = input.one_of<std::optional<std::string>>({std::nullopt, "rows", ""});
  const size_t offset = input.number(0, 1023);
  const json::ShapeLimits most{input.one_of({100u, 2u}), input.one_of({100u, 1u}), input.one_of({1000u, 5u}),
                               input.one_of({32, 3})};
  const auto only = input.flag() ? std::vector<std::string>{"a", "c"} : std::vector<std::string>();
  auto text = input.rest();
  if (is_document) {
    auto parts = text;
    const size_t cut = offset % (text.size() + 1);
    json::rewrite_as_lines(text.data(), text.size(), {}, field);
    const json::Place place = json::rewrite_as_lines(parts.data(), cut, {}, field);
    json::rewrite_as_lines(parts.data() + cut, parts.size() - cut, place, field);
    CHECK(parts == text);
  }
  const auto shape_of = [&](const Spans& lines, bool portable) {
    return json::find_shape(view(text), lines.starts.data(), lines.limits.data(), lines.size(), most, only,
                            portable);
  };
  const Spans lines = lines_of(view(text));
  const json::FoundShape found = shape_of(lines, false);
  if (found.has_too_many) return;
  const json::FoundShape portably = shape_of(lines, true);
  CHECK(found.odd_lines == portably.odd_lines && described(found.shape) == described(portably.shape));
  CHECK(found.shape.objects + found.odd_lines.size() == lines.size());
}
