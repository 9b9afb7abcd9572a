#include <ATen/ops/empty.h>
#include <caffe2/serialize/inline_container.h>
#include <fmt/format.h>

#include <cstring>
#include <ranges>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "data/unpickle.h"
#include "data/weights.h"

namespace reprise::data {
namespace {

using PickleNode = Pickle::Node;

constexpr size_t largest_record = 1'000'000'000;

const std::map<std::string, at::ScalarType> storage_types = {
    {"torch.FloatStorage", at::kFloat},
    {"torch.HalfStorage", at::kHalf},
    {"torch.BFloat16Storage", at::kBFloat16},
    {"torch.DoubleStorage", at::kDouble},
    {"torch.LongStorage", at::kLong}};

class TorchArchive {
 public:
  explicit TorchArchive(const std::filesystem::path& file) : zip_(file.string()) {}

  at::Tensor record(const std::string& name) {
    if (records_.contains(name)) return records_.at(name);
    bytes_ += zip_.getRecordSize(name);
    if (bytes_ > largest_record)
      throw InputError("its weights take more than {}", format_bytes(largest_record));
    const at::Tensor bytes = at::empty({static_cast<int64_t>(zip_.getRecordSize(name))}, at::kByte);
    zip_.getRecord(name, bytes.data_ptr(), bytes.nbytes());
    return records_[name] = bytes;
  }

  /// From a call of _rebuild_tensor_v2(storage, offset, sizes, strides, ...).
  at::Tensor tensor(const PickleNode& call) {
    const std::vector<PickleNode*>& arguments = call.items.at(0)->items;
    const std::vector<PickleNode*>& storage = arguments.at(0)->items.at(0)->items;
    const auto numbers = [&](size_t index) {
      std::vector<int64_t> all;
      for (const PickleNode* number : arguments.at(index)->items) all.push_back(number->integer);
      return all;
    };
    return record("data/" + storage.at(2)->text)
        .view(storage_types.at(storage.at(1)->text))
        .as_strided(numbers(2), numbers(3), arguments.at(1)->integer);
  }

 private:
  caffe2::serialize::PyTorchStreamReader zip_;
  std::map<std::string, at::Tensor> records_;
  size_t bytes_ = 0;
};

std::string class_lines(const PickleNode& names) {
  std::map<int64_t, std::string> by_index;
  const bool has_keys = names.kind == PickleNode::Kind::dictionary;
  for (size_t at = has_keys; at < names.items.size(); at += 1 + has_keys) {
    by_index[has_keys ? names.items[at - 1]->integer : static_cast<int64_t>(at)] =
        names.items[at]->text.substr(0, 200);
  }
  std::string lines;
  for (const auto& [index, name] : by_index) lines += name + "\n";
  return lines;
}

/// RF-DETR's published class heads have a row for each of COCO's category ids, used or not.
void close_coco_gaps(TensorFile& weights) {
  constexpr int64_t ids = 91;
  constexpr std::array unused = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83};
  const auto bias = weights.tensors.find("class_embed.bias");
  if (bias == weights.tensors.end() || bias->second.numel() != ids ||
      classes_of(weights).size() != 80)
    return;
  std::vector<int64_t> rows;
  for (int64_t id = 1; id < ids; ++id) {
    if (!std::ranges::contains(unused, id)) rows.push_back(id);
  }
  rows.push_back(0);
  select_class_rows(weights, rows);
}

/// What wrappers in training have put before the names of RF-DETR's tensors.
std::string wrapper_prefix(const PickleNode& state) {
  for (const char* prefix : {"module.", "model.", "module.model.", "_orig_mod."}) {
    if (state.find(std::string(prefix) + "class_embed.bias")) return prefix;
  }
  return "";
}

TensorFile read_checkpoint(TorchArchive& archive) {
  const at::Tensor bytes = archive.record("data.pkl");
  const Pickle pickle({static_cast<const char*>(bytes.data_ptr()), bytes.nbytes()});
  const PickleNode& root = pickle.root();
  const PickleNode& state = root.find("model") ? *root.find("model") : root;
  const std::string prefix = wrapper_prefix(state);
  TensorFile weights;
  for (size_t at = 0; state.kind == PickleNode::Kind::dictionary && at + 1 < state.items.size();
       at += 2) {
    std::string name = state.items[at]->text.substr(0, 200);
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
    // Only models of poses fill this mask.
    if (name == "_kp_active_mask") continue;
    if (name.starts_with("detect.")) name.replace(0, 6, "head");
    // The auxiliary branch serves LibreYOLO's training alone.
    if (name.starts_with("aux") || name.starts_with("head.dfl.")) continue;
    if (state.items[at + 1]->text == "torch._utils._rebuild_tensor_v2")
      weights.tensors[name] = archive.tensor(*state.items[at + 1]);
  }
  if (weights.tensors.empty())
    throw InputError("it holds no state dict; files of other YOLO libraries are not read");
  const PickleNode* family = root.find("model_family");
  if (family && root.find("size"))
    weights.metadata["model"] = family->text + "-" + root.find("size")->text;
  if (const PickleNode* size = root.find("imgsz"))
    weights.metadata["image_size"] = std::to_string(size->integer);
  if (const PickleNode* names = root.find("names"))
    weights.metadata["classes"] = class_lines(*names);
  close_coco_gaps(weights);
  return weights;
}

// Pieces of pickle protocol 2.
std::string four_bytes(int64_t number) { return {reinterpret_cast<const char*>(&number), 4}; }
std::string pickled(int64_t number) { return "J" + four_bytes(number); }
std::string pickled(const std::string& text) { return "X" + four_bytes(std::ssize(text)) + text; }

std::string pickled(at::IntArrayRef numbers) {
  std::string tuple = "(";
  for (const int64_t number : numbers) tuple += pickled(number);
  return tuple + "t";
}

std::string pickled(const at::Tensor& tensor, const std::string& key) {
  return fmt::format(
      "ctorch._utils\n_rebuild_tensor_v2\n(({}ctorch\n{}Storage\n{}{}{}tQ{}{}{}\x89{}tR",
      pickled("storage"), tensor.is_floating_point() ? "Float" : "Long", pickled(key),
      pickled("cpu"), pickled(tensor.numel()), pickled(int64_t{0}), pickled(tensor.sizes()),
      pickled(tensor.strides()), "ccollections\nOrderedDict\n)R");
}

}  // namespace

TensorFile read_libreyolo(const std::filesystem::path& file) {
  try {
    TorchArchive archive(file);
    return read_checkpoint(archive);
  } catch (const InputError& error) {
    throw InputError("{}: {}", file.string(), error.what());
  } catch (const std::exception&) {
    throw InputError("{}: not a PyTorch checkpoint, or a damaged one", file.string());
  }
}

void write_libreyolo(const std::filesystem::path& file, const TensorFile& weights) {
  std::string bytes;
  caffe2::serialize::PyTorchStreamWriter zip([&](const void* piece, size_t size) {
    bytes.append(static_cast<const char*>(piece), size);
    return size;
  });
  std::string state;
  int64_t count = 0;
  for (const auto& [name, stored] : weights.tensors) {
    const at::Tensor tensor =
        stored.to(stored.is_floating_point() ? at::kFloat : at::kLong).contiguous();
    const std::string key = std::to_string(count++);
    state += pickled(name) + pickled(tensor, key);
    zip.writeRecord("data/" + key, tensor.data_ptr(), tensor.nbytes());
  }
  std::string names;
  count = 0;
  for (const std::string& name : classes_of(weights)) names += pickled(count++) + pickled(name);
  const std::vector<std::string> model = split(weights.metadata.at("model"), "-");
  const std::map<std::string, std::string> members = {
      {"model", "}(" + state + "u"},
      {"names", "}(" + names + "u"},
      {"nc", pickled(count)},
      {"model_family", pickled(model.at(0))},
      {"size", pickled(model.at(1))},
      {"imgsz", pickled(int64_t{std::stoi(weights.metadata.at("image_size"))})},
      {"task", pickled("detect")},
      {"letterbox_pad", pickled("topleft")},
      {"schema_version", pickled("1.0")},
      {"libreyolo_version", pickled("1.6.0")}};
  std::string pickle = "\x80\x02}(";
  for (const auto& [key, value] : members) pickle += pickled(key) + value;
  pickle += "u.";
  zip.writeRecord("data.pkl", pickle.data(), pickle.size());
  zip.writeEndOfFile();
  write_atomically(file, bytes);
}

}  // namespace reprise::data
