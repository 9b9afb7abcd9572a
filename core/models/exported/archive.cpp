#include "models/exported/archive.h"

#include <ATen/ops/empty.h>

#include "base/files.h"
#include "base/text.h"

namespace reprise::models::exported {
namespace {

constexpr int schema_major = 8;
constexpr int schema_minor = 17;
constexpr int strided_layout = 7;
constexpr uint64_t largest_json = 500'000'000;
constexpr const char* export_again = "export it again with PyTorch 2.11";

/// The archive's top folder and the program's name, from "<folder>/models/<name>.json".
std::pair<std::string, std::string> find_program(const data::ZipReader& zip) {
  std::vector<std::pair<std::string, std::string>> found;
  for (const auto& [entry, size] : zip.sizes()) {
    const std::filesystem::path path = entry;
    if (path.filename() == "serialized_exported_program.json")
      throw InputError("it has the format of PyTorch 2.7 or older; {}", export_again);
    if (path.extension() == ".json" && path.parent_path().filename() == "models")
      found.emplace_back(path.parent_path().parent_path() / "", path.stem());
  }
  if (found.empty()) {
    throw InputError(
        "it holds no exported program; write it with torch.export.save, not with torch.save or "
        "AOTInductor");
  }
  if (found.size() > 1) throw InputError("it holds {} programs; save one alone", found.size());
  return found.front();
}

void require_known_schema(const Json& version) {
  const int major = version.at("major");
  const int minor = version.at("minor");
  if (major == schema_major && minor <= schema_minor) return;
  throw InputError("it has schema version {}.{}, and Reprise reads {}.{}; {}", major, minor,
                   schema_major, schema_minor, export_again);
}

Shape plain_numbers(const Json& sizes) {
  Shape shape;
  for (const Json& size : sizes) shape.push_back(size.at("as_int"));
  return shape;
}

double elements_in(const Shape& shape) {
  double count = 1;
  for (const int64_t size : shape) count *= static_cast<double>(size);
  return count;
}

bool lies_within(const Payload& payload, uint64_t bytes) {
  if (payload.offset < 0 || payload.strides.size() != payload.shape.size()) return false;
  auto last = static_cast<double>(payload.offset);
  for (size_t axis = 0; axis < payload.shape.size(); ++axis) {
    if (payload.shape[axis] < 0 || payload.strides[axis] < 0) return false;
    last +=
        static_cast<double>(payload.shape[axis] - 1) * static_cast<double>(payload.strides[axis]);
  }
  const size_t width = at::elementSize(payload.type);
  return elements_in(payload.shape) == 0 ||
         (bytes % width == 0 &&
          (last + 1) * static_cast<double>(width) <= static_cast<double>(bytes));
}

}  // namespace

at::ScalarType element_type(const Json& code) {
  constexpr std::array types = {
      at::kByte,          at::kChar,  at::kShort,   at::kInt,         at::kLong,
      at::kHalf,          at::kFloat, at::kDouble,  at::kComplexHalf, at::kComplexFloat,
      at::kComplexDouble, at::kBool,  at::kBFloat16};
  const int64_t number = code;
  if (number < 1 || number > std::ssize(types))
    throw InputError("it uses the element type {}, which Reprise does not compute in", number);
  return types[number - 1];
}

at::Tensor Payload::read() const {
  if (elements_in(shape) == 0) return at::empty(shape, type);
  return naming_file(file, [&] { return zip->read(record); })
      .view(type)
      .as_strided(shape, strides, offset);
}

Archive::Archive(std::string file) : file_(std::move(file)) {
  // It says why a file cannot be opened.
  const MappedFile content(file_);
  naming_file(file_, [&] {
    zip_ = std::make_shared<data::ZipReader>(file_);
    const auto [top, name] = find_program(*zip_);
    program_ = read_json(top + "models/" + name + ".json");
    require_known_schema(program_.at("schema_version"));
    if (zip_->sizes().contains(top + "data/weights/" + name + ".pt"))
      throw InputError("its weights are pickled, as PyTorch 2.8 wrote them; {}", export_again);
    list_payloads(top + "data/weights/", name + "_weights_config.json", true);
    list_payloads(top + "data/constants/", name + "_constants_config.json", false);
  });
}

Json Archive::read_json(const std::string& name) const {
  if (zip_->sizes().contains(name) && zip_->sizes().at(name) > largest_json)
    throw InputError("{} is larger than {}", name, format_bytes(largest_json));
  const at::Tensor bytes = zip_->read(name);
  return Json::parse(std::string_view(static_cast<const char*>(bytes.data_ptr()), bytes.nbytes()));
}

void Archive::list_payloads(const std::string& folder, const std::string& list,
                            bool in_state_dict) {
  const Json listed = read_json(folder + list);
  for (const auto& item : listed.at("config").items()) {
    const std::string& name = item.key();
    const Json& entry = item.value();
    if (entry.at("use_pickle").get<bool>()) {
      throw InputError(
          "{:.200} is a pickled object, which could run code and is not read; make it a plain "
          "tensor",
          name);
    }
    const Json& meta = entry.at("tensor_meta");
    if (meta.at("layout") != strided_layout) throw InputError("{:.200} is not dense", name);
    Payload payload{
        .file = file_,
        .zip = zip_,
        .record = folder + entry.at("path_name").get<std::string>(),
        .type = element_type(meta.at("dtype")),
        .shape = plain_numbers(meta.at("sizes")),
        .strides = plain_numbers(meta.at("strides")),
        .offset = meta.at("storage_offset").at("as_int"),
        .requires_grad = entry.at("is_param") == true && meta.at("requires_grad") == true,
        .in_state_dict = in_state_dict};
    const auto stored = zip_->sizes().find(payload.record);
    if (stored == zip_->sizes().end() || !lies_within(payload, stored->second)) {
      throw InputError(
          "the values of {:.200} are missing or cut off; was it exported on the meta device?",
          name);
    }
    // Ties and expanded tensors take more room than the file gives them, but not without end.
    claimed_values_ += elements_in(payload.shape);
    if (claimed_values_ > 1e9 + 64 * static_cast<double>(std::filesystem::file_size(file_)))
      throw InputError("{:.200} claims far more values than the archive holds", name);
    payloads_[name] = std::move(payload);
  }
}

TensorType Archive::type_of(const Json& meta) const {
  TensorType type{element_type(meta.at("dtype"))};
  for (const Json& entry : meta.at("sizes")) {
    if (entry.contains("as_int")) {
      type.sizes.push_back({entry.at("as_int")});
      continue;
    }
    const Json& formula = entry.at("as_expr");
    const Json& hint = formula.at("hint");
    Size& size =
        type.sizes.emplace_back(Size::parse(formula.at("expr_str").get<std::string>(),
                                            hint.is_null() ? 1 : hint.at("as_int").get<int>()));
    const Json& ranges = program_.at("range_constraints");
    if (!ranges.contains(size.symbol)) continue;
    const Json& least = ranges.at(size.symbol).at("min_val");
    const Json& most = ranges.at(size.symbol).at("max_val");
    // Export writes 2 for no lower bound, and PyTorch then takes 1 as well.
    if (!least.is_null() && least > 2) size.least = std::min(least.get<int64_t>(), size.most);
    if (!most.is_null()) size.most = std::clamp(most.get<int64_t>(), size.least, size.most);
  }
  return type;
}

}  // namespace reprise::models::exported
