#include "data/safetensors.h"

#include <ATen/ops/from_blob.h>
#include <c10/util/safe_numerics.h>
#include <nlohmann/json.hpp>

#include <cstring>

#include "base/error.h"
#include "base/files.h"

namespace reprise::data {
namespace {

using nlohmann::json;

constexpr uint64_t largest_header = 100'000'000;
constexpr size_t most_dimensions = 16;

constexpr auto type_names = std::to_array<std::pair<std::string_view, at::ScalarType>>({
    {"F64", at::kDouble},
    {"F32", at::kFloat},
    {"F16", at::kHalf},
    {"BF16", at::kBFloat16},
    {"I64", at::kLong},
    {"I32", at::kInt},
    {"I16", at::kShort},
    {"I8", at::kChar},
    {"U8", at::kByte},
    {"BOOL", at::kBool},
    {"U16", at::kUInt16},
    {"U32", at::kUInt32},
    {"C64", at::kComplexFloat},
});

at::Tensor view_of(const json& entry, std::string_view data,
                   const std::shared_ptr<MappedFile>& file) {
  const auto type_name = entry.at("dtype").get<std::string>();
  const auto* type =
      std::ranges::find(type_names, type_name, [](const auto& t) { return t.first; });
  if (type == type_names.end()) throw InputError("has the unknown type {:.20}", type_name);
  const auto shape = entry.at("shape").get<std::vector<int64_t>>();
  const auto [begin, end] = entry.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
  if (begin > end || end > data.size()) throw InputError("lies beyond the end of the file");
  uint64_t bytes = at::elementSize(type->second);
  bool fits = shape.size() <= most_dimensions;
  for (const int64_t size : shape) {
    fits = fits && size >= 0 && !c10::mul_overflows(bytes, static_cast<uint64_t>(size), &bytes);
  }
  if (!fits || bytes != end - begin) throw InputError("has a shape that does not fit its bytes");
  return at::from_blob(
      const_cast<char*>(data.data()) + begin, shape, [file](void*) {}, type->second);
}

}  // namespace

TensorFile read_safetensors(const std::filesystem::path& path) {
  const auto file = std::make_shared<MappedFile>(path);
  const std::string_view bytes = file->bytes();
  uint64_t length = 0;
  if (bytes.size() > sizeof length) std::memcpy(&length, bytes.data(), sizeof length);
  if (length == 0 || length > largest_header || bytes[sizeof length] != '{') {
    throw InputError("{}: not a safetensors file", path.string());
  }
  const json header = json::parse(bytes.substr(sizeof length, length), nullptr, false);
  if (!header.is_object() || length > bytes.size() - sizeof length) {
    throw InputError("{}: its header is damaged or cut off", path.string());
  }
  TensorFile content;
  for (const auto& [name, entry] : header.items()) {
    try {
      if (name == "__metadata__") {
        entry.get_to(content.metadata);
      } else {
        content.tensors[name] = view_of(entry, bytes.substr(sizeof length + length), file);
      }
    } catch (const InputError& error) {
      throw InputError("{}: {} {}", path.string(), name, error.what());
    } catch (const json::exception&) {
      throw InputError("{}: the header's entry for {} is damaged", path.string(), name);
    }
  }
  return content;
}

void write_safetensors(const std::filesystem::path& path, const TensorFile& content) {
  std::vector<std::pair<std::string, at::Tensor>> tensors(content.tensors.begin(),
                                                          content.tensors.end());
  // The format allows no padding, so the widest types go first and all stay aligned.
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const auto& named) { return named.second.element_size(); });
  json header = {{"__metadata__", content.metadata}};
  std::vector<std::string_view> pieces(1);
  size_t offset = 0;
  for (auto& [name, tensor] : tensors) {
    tensor = tensor.contiguous();
    const auto* type =
        std::ranges::find(type_names, tensor.scalar_type(), [](const auto& t) { return t.second; });
    if (type == type_names.end())
      throw Error("{}: the format has no type for {}", path.string(), name);
    header[name] = {{"dtype", type->first},
                    {"shape", tensor.sizes().vec()},
                    {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
    pieces.emplace_back(static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes());
  }
  std::string text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  text.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  pieces[0] = text;
  write_atomically(path, pieces);
}

}  // namespace reprise::data
