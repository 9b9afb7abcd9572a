#include "trace/batch.h"

#include <array>

#include "base/text.h"

namespace reprise::trace {
namespace {

/// A kind's first category is the one that is written.
constexpr auto categories = std::to_array<std::pair<std::string_view, Kind>>({
    {"cpu_op", Kind::op},
    {"operator", Kind::op},
    {"user_annotation", Kind::annotation},
    {"python_function", Kind::python},
    {"cuda_runtime", Kind::runtime},
    {"cuda_driver", Kind::runtime},
    {"runtime", Kind::runtime},
    {"gpu_user_annotation", Kind::gpu_annotation},
    {"cuda_sync", Kind::gpu_annotation},
    {"kernel", Kind::kernel},
    {"kernel", Kind::communication},
    {"gpu_memcpy", Kind::memcpy},
    {"memcpy", Kind::memcpy},
    {"gpu_memset", Kind::memset},
    {"memset", Kind::memset},
});

}  // namespace

Kind kind_of_category(std::string_view category) {
  const std::string wanted = lowercase(category);
  for (const auto& [name, kind] : categories) {
    if (name == wanted) return kind;
  }
  return Kind::other;
}

std::string_view category_of_kind(Kind kind) {
  for (const auto& [name, named_kind] : categories) {
    if (named_kind == kind) return name;
  }
  return {};
}

bool is_communication_kernel(std::string_view name) {
  if (name.starts_with("void ")) name.remove_prefix(5);
  return name.starts_with("nccl") || name.starts_with("rccl") || name.starts_with("msccl");
}

}  // namespace reprise::trace
