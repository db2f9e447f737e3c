#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/tables.hpp"
#include "table/encoder.hpp"
#include "table/summary.hpp"
#include "values/dates.hpp"

namespace rowfeed {
namespace {

using namespace nb::literals;
using Texts = std::vector<std::string>;

// The separators, the most items, and whether to use the portable loops.
using ListParts = std::tuple<std::string, size_t, bool>;

ListRule list_rule(const ListParts& parts) {
  return {std::get<0>(parts), std::get<1>(parts), std::get<2>(parts)};
}

Tokenizer tokenizer_named(const std::string& name) {
  return name == "char" ? Tokenizer::kChar : name == "word" ? Tokenizer::kWord : Tokenizer::kNone;
}

void normalize_with_python(Texts& texts) {
  const nb::gil_scoped_acquire held;
  const nb::object normalize = nb::module_::import_("unicodedata").attr("normalize");
  const nb::str form("NFC");
  for (std::string& text : texts) text = nb::cast<std::string>(normalize(form, to_str(text)));
}

nb::dict describe(const Summary& summary, size_t request) {
  const ColumnSummary& column = summary.columns.at(request);
  nb::list kinds, values, counts, first_rows;
  const auto described = [](const ColumnSummary::Sighting& seen) {
    return nb::make_tuple(seen.count, seen.first_row, to_str(seen.first_text));
  };
  for (const auto& seen : column.kinds) kinds.append(described(seen));
  kinds.append(described(column.bad_lists));
  for (size_t k = 0; k < column.values.entries.size(); ++k) {
    values.append(to_str(column.values.texts[k]));
    counts.append(column.values.entries[k].count);
    first_rows.append(column.values.entries[k].first_row);
  }
  const Moments& moments = column.moments;
  nb::dict facts;
  facts["kinds"] = kinds;
  facts["mean"] = moments.mean;
  facts["std"] = moments.low < moments.high ? std::sqrt(moments.squares / moments.count) : 0.0;
  facts["low"] = moments.low;
  facts["high"] = moments.high;
  facts["on_first_day"] = column.on_first_day;
  const auto& days = column.first_days;
  facts["first_days"] = std::vector(days.begin(), std::find(days.begin(), days.end(), HUGE_VAL));
  facts["values"] = values;
  facts["counts"] = counts;
  facts["first_rows"] = first_rows;
  facts["distinct"] = column.values.distinct();
  facts["overflowed"] = column.values.gave_up();
  facts["fractions"] = column.fractions;
  facts["changes"] = column.changes;
  return facts;
}

void bind_summary(nb::module_& module) {
  using RequestParts = std::tuple<size_t, size_t, std::string, std::string, size_t, std::optional<ListParts>>;
  nb::class_<Summary>(module, "Summary")
      .def("__init__",
           [](Summary* self, const std::vector<RequestParts>& parts, const Conventions& conventions) {
             std::vector<ColumnRequest> requests;
             for (const auto& [column, most_values, date_format, tokenizer, most_bytes, lists] : parts)
               requests.push_back({column, most_values, date_format, tokenizer_named(tokenizer), most_bytes,
                                   lists ? std::optional(list_rule(*lists)) : std::nullopt});
             new (self) Summary(std::move(requests), std::make_shared<Conventions>(conventions));
           })
      .def_ro("rows", &Summary::rows)
      .def("blank", &Summary::blank)
      .def("add",
           [](Summary& self, const Rows& rows) {
             Faults faults;
             {
               const nb::gil_scoped_release released;
               faults = self.add(*rows.open());
             }
             return to_list(std::move(faults));
           })
      .def("marks",
           [](const Summary& self, const Rows& rows) {
             return computed<double>(self.columns.size() * rows.count,
                                     [&](double* out) { self.marks(*rows.open(), out); });
           })
      .def("merge", &Summary::merge, Released())
      .def("adopt", &Summary::adopt, Released())
      .def("describe", describe)
      .def("dump",
           [](const Summary& self) {
             const std::string bytes = self.dump();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("load", [](Summary& self, const nb::bytes& bytes) { self.load({bytes.c_str(), bytes.size()}); });
}

template <class T>
T* output(const nb::dict& out, const char* name, size_t size) {
  if (size == 0) return nullptr;
  const auto array = nb::cast<Array<T>>(out[name], false);
  require(array.size() == size, "an output has the wrong size");
  return array.data();
}

nb::tuple encode(const Encoder& self, const Rows& rows, const nb::dict& out) {
  const bool classes = self.labels_are_classes;
  Outputs outputs;
  outputs.numeric = output<float>(out, "numeric", rows.count * self.float_width());
  outputs.categorical =
      output<int64_t>(out, "categorical", self.one_hot ? 0 : rows.count * self.categories.size());
  outputs.classes = output<int64_t>(out, "y", classes ? rows.count * self.labels.size() : 0);
  outputs.targets = output<float>(out, "y", classes ? 0 : rows.count * self.labels.size());
  outputs.weights = output<float>(out, "w", self.weight ? rows.count : 0);
  Faults faults;
  {
    const nb::gil_scoped_release released;
    faults = self.encode(*rows.open(), outputs);
  }
  nb::list ragged;
  for (size_t k = 0; k < self.texts.size(); ++k) {
    RaggedOutput& text = outputs.texts[k];
    const nb::object values = self.texts[k].tokenizer == Tokenizer::kNone
                                  ? nb::cast(to_numpy(std::move(text.bytes)))
                                  : nb::cast(to_numpy(std::move(text.ids)));
    ragged.append(nb::make_tuple(self.texts[k].field, values, to_numpy(std::move(text.lengths))));
  }
  for (size_t k = 0; k < self.sequences.size(); ++k) {
    RaggedOutput& items = outputs.sequences[k];
    const nb::object values = std::holds_alternative<NumberRule>(self.sequences[k].items)
                                  ? nb::cast(to_numpy(std::move(items.numbers)))
                                  : nb::cast(to_numpy(std::move(items.ids)));
    ragged.append(nb::make_tuple(self.sequences[k].field, values, to_numpy(std::move(items.lengths))));
  }
  return nb::make_tuple(to_list(std::move(faults)), ragged);
}

void bind_encoder(nb::module_& module) {
  nb::class_<Encoder>(module, "Encoder")
      .def("__init__",
           [](Encoder* self, const Conventions& conventions) {
             new (self) Encoder{std::make_shared<Conventions>(conventions), {}, {}, {}, {}, {}, {}};
           })
      .def_rw("one_hot", &Encoder::one_hot)
      .def_rw("labels_are_classes", &Encoder::labels_are_classes)
      .def(
          "add_number",
          [](Encoder& self, size_t column, std::string date_format, double shift, double scale,
             std::optional<double> fill) {
            self.numbers.push_back({column, std::move(date_format), shift, scale, fill});
          },
          "column"_a, "date_format"_a, "shift"_a, "scale"_a, "fill"_a.none())
      .def("add_category",
           [](Encoder& self, size_t column, const Texts& values, uint64_t buckets, bool all_numbers) {
             self.categories.push_back({column, Dictionary(values), buckets, all_numbers});
           })
      .def("add_text",
           [](Encoder& self, std::string field, size_t column, const std::string& tokenizer,
              const Texts& tokens, size_t most_tokens) {
             self.texts.push_back({std::move(field), column, tokenizer_named(tokenizer), Dictionary(tokens),
                                   most_tokens ? most_tokens : SIZE_MAX});
           })
      .def("add_id_sequence",
           [](Encoder& self, std::string field, const ListParts& lists, size_t column, const Texts& values,
              uint64_t buckets, bool all_numbers) {
             require(buckets < INT32_MAX, "a sequence's ids take 31 bits");
             self.sequences.push_back({std::move(field), list_rule(lists),
                                       CategoryRule{column, Dictionary(values), buckets, all_numbers}});
           })
      .def(
          "add_number_sequence",
          [](Encoder& self, std::string field, const ListParts& lists, size_t column, double shift,
             double scale, std::optional<double> fill) {
            self.sequences.push_back(
                {std::move(field), list_rule(lists), NumberRule{column, {}, shift, scale, fill}});
          },
          "field"_a, "lists"_a, "column"_a, "shift"_a, "scale"_a, "fill"_a.none())
      .def(
          "add_label",
          [](Encoder& self, size_t column, const std::vector<std::pair<std::string, double>>& texts,
             std::vector<std::pair<double, double>> values, double low, double high, std::string refusal,
             bool numeric, bool is_weight) {
            std::sort(values.begin(), values.end());
            LabelRule rule{column, {}, {}, std::move(values), low, high, std::move(refusal), numeric};
            for (const auto& [text, output] : texts) {
              rule.texts.add(text);
              rule.text_outputs.push_back(output);
            }
            if (is_weight) return void(self.weight = std::move(rule));
            self.labels.push_back(std::move(rule));
          },
          "column"_a, "texts"_a, "values"_a, "low"_a, "high"_a, "refusal"_a, "numeric"_a, "is_weight"_a)
      .def("encode", encode);
}

// Decimal mark, thousands mark, unit, and whether the unit is needed.
using AmountParts = std::tuple<std::string, std::string, std::string, bool>;

AmountFormat amount_format(const AmountParts& parts) {
  const auto& [decimal, thousands, unit, needs_unit] = parts;
  return {{decimal.at(0), thousands.c_str()[0]}, unit, needs_unit};
}

void make_conventions(Conventions* self, const Texts& words, std::vector<double> numbers,
                      const std::vector<std::pair<size_t, AmountParts>>& amounts) {
  new (self) Conventions{Dictionary(words), std::move(numbers), {}, {}, normalize_with_python};
  for (const std::string& word : words)
    if (const double days = parse_date(word, "iso"); days == days) self->missing_dates.push_back(days);
  for (const auto& [column, parts] : amounts) self->amounts[column] = amount_format(parts);
}

}  // namespace

void bind_sinks(nb::module_& module) {
  nb::class_<Conventions>(module, "Conventions").def("__init__", make_conventions);
  module.def("parse_amount", [](const std::string& text, const AmountParts& parts) {
    return parse_amount(trimmed(text), amount_format(parts));
  });
  bind_summary(module);
  bind_encoder(module);
}

}  // namespace rowfeed
