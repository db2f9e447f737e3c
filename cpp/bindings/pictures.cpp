#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>

#include "bindings/numpy.hpp"
#include "resample.hpp"

namespace rowfeed {
namespace {

using PictureView = nb::ndarray<const uint8_t, nb::shape<-1, -1, 3>, nb::device::cpu>;
using Picture = nb::ndarray<uint8_t, nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>;

bool lies_within(const Span& span) {
  const auto within = [&](double edge) { return edge >= 0 && edge <= double(span.size); };
  return span.size > 0 && span.count > 0 && within(span.from) && within(span.to) && span.from != span.to;
}

void resample_picture(PictureView pixels, std::array<double, 4> box, std::optional<Colours> colours,
                      bool transposed, Picture out, bool portable) {
  const Span across{pixels.shape(1), out.shape(transposed ? 0 : 1), box[0], box[2]};
  const Span down{pixels.shape(0), out.shape(transposed ? 1 : 0), box[1], box[3]};
  require(lies_within(across) && lies_within(down), "the box must lie within the picture");
  // NumPy gives an axis of one element any stride.
  const int64_t x_stride = across.size > 1 ? pixels.stride(1) : 3,
                y_stride = down.size > 1 ? pixels.stride(0) : 0;
  require(pixels.stride(2) == 1 && (x_stride == 3 || x_stride == 4) && y_stride >= 0, "wrong strides");
  const nb::gil_scoped_release released;
  resample({pixels.data(), size_t(x_stride), size_t(y_stride)}, across, down, colours ? &*colours : nullptr,
           transposed, out.data(), portable);
}

}  // namespace

void bind_pictures(nb::module_& module) {
  module.def("resample", resample_picture, nb::arg("pixels"), nb::arg("box"), nb::arg("colours").none(),
             nb::arg("transposed"), nb::arg("out").noconvert(), nb::arg("portable") = false);
}

}  // namespace rowfeed
