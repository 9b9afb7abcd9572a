#pragma once

#include <c10/core/ScalarType.h>

#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::models::exported {

using Shape = std::vector<int64_t>;

/// A fixed size, or `scale` × `symbol` + `offset`.
struct Size {
  /// Reads SymPy's text without running it. Any other formula gets the scale 0 and fits all sizes.
  static Size parse(std::string_view formula, int64_t example);

  bool is_fixed() const { return symbol.empty(); }

  int64_t example = 0;  ///< As it was exported.
  std::string symbol;
  int64_t scale = 1;
  int64_t offset = 0;
  int64_t least = 0;  ///< Of the symbol.
  int64_t most = std::numeric_limits<int32_t>::max();
};

struct TensorType {
  at::ScalarType element = at::kFloat;
  std::vector<Size> sizes;

  bool is_integer() const { return c10::isIntegralType(element, /*includeBool=*/true); }
  /// "float32[any, 3, 224, 224]"
  std::string describe() const;
};

/// The values that real shapes give the symbols.
class Symbols {
 public:
  /// Whether `shape` fits `type`, and agrees with the shapes before it.
  bool fit(const TensorType& type, const Shape& shape);
  /// With -1 for a size that does not follow from them.
  Shape shape_of(const TensorType& type) const;

 private:
  std::map<std::string, int64_t> values_;
};

}  // namespace reprise::models::exported
