#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <functional>

#include "bindings/numpy.hpp"
#include "bits.hpp"
#include "gzip/inflate.hpp"

namespace rowfeed {
namespace {

using namespace nb::literals;
using Stored = Vector<const uint8_t>;
using Buffer = Vector<uint8_t>;

// A buffer holds a place, the window, the text that is wanted, and room to overrun it.
constexpr size_t kEntryBytes = sizeof(GzipPlace) + kWindowBytes;

void add_inflater(std::vector<Inflater>& inflaters, const Stored& stored, const Buffer& buffer,
                  uint8_t* used) {
  require(buffer.size() >= kEntryBytes + kOverrunBytes, "the buffer is too small");
  inflaters.emplace_back(stored.data(), stored.size(), load<GzipPlace>(buffer.data()),
                         buffer.data() + kEntryBytes, buffer.size() - kEntryBytes - kOverrunBytes, used);
}

nb::tuple inflate_next(const Stored& stored, const Buffer& buffer, bool portable) {
  std::vector<Inflater> one;
  std::vector<uint8_t> entry(kEntryBytes), next(kEntryBytes);
  {
    const nb::gil_scoped_release released;
    add_inflater(one, stored, buffer, entry.data() + sizeof(GzipPlace));
    Inflater::run(one.data(), 1, portable);
    const uint8_t* const given = buffer.data();
    std::fill_n(entry.begin(), sizeof(GzipPlace), 255);
    std::transform(given, given + kEntryBytes, entry.begin(), entry.begin(), std::bit_and<uint8_t>());
    const GzipPlace place = one[0].place();
    std::memcpy(next.data(), &place, sizeof place);
    std::memcpy(next.data() + sizeof place, given + sizeof place + one[0].produced(), kWindowBytes);
  }
  return nb::make_tuple(one[0].consumed(), one[0].produced(), to_numpy(std::move(one[0].member_ends)),
                        to_numpy(std::move(entry)), to_numpy(std::move(next)),
                        one[0].place().phase == GzipPlace::kMember);
}

std::vector<size_t> inflate_each(const std::vector<Stored>& stored, const std::vector<Buffer>& buffers,
                                 bool portable) {
  require(stored.size() == buffers.size(), "each needs a buffer");
  const nb::gil_scoped_release released;
  std::vector<Inflater> inflaters;
  inflaters.reserve(stored.size());
  for (size_t i = 0; i < stored.size(); ++i) add_inflater(inflaters, stored[i], buffers[i], nullptr);
  Inflater::run(inflaters.data(), inflaters.size(), portable);
  std::vector<size_t> sizes;
  for (const Inflater& inflater : inflaters) sizes.push_back(inflater.produced());
  return sizes;
}

}  // namespace

void bind_gzip(nb::module_& module) {
  module.attr("GZIP_ENTRY_BYTES") = kEntryBytes;
  module.attr("GZIP_OVERRUN_BYTES") = kOverrunBytes;
  module.def("inflate_next", inflate_next, "stored"_a, "buffer"_a.noconvert(), "portable"_a);
  module.def("inflate_each", inflate_each, "stored"_a, "buffers"_a.noconvert(), "portable"_a);
}

}  // namespace rowfeed
