#include "models/exported/state.h"

#include <c10/core/GradMode.h>

#include <set>

#include "data/weights.h"
#include "models/exported/archive.h"

namespace reprise::models::exported {
namespace {

constexpr const char* state_dict_key = "state_dict";

/// Equal for tied tensors.
auto identity_of(const Payload& payload) {
  return std::tuple(payload.record, payload.offset, payload.shape, payload.strides);
}
using Identity = decltype(identity_of({}));

bool is_trained(const Payload& payload) {
  return payload.requires_grad && c10::multiply_integers(payload.shape) > 0;
}

/// They would be trained apart, where PyTorch trains one piece of memory.
void require_no_partial_ties(const Archive& archive) {
  std::map<std::pair<std::string, int64_t>, std::string> first_at;
  for (const auto& [name, payload] : archive.payloads()) {
    if (!is_trained(payload)) continue;
    const std::string& first =
        first_at.try_emplace({payload.record, payload.offset}, name).first->second;
    if (identity_of(archive.payloads().at(first)) == identity_of(payload)) continue;
    throw InputError(
        "{}: {} and {} share memory in different shapes; use one parameter, and transpose or slice "
        "it in forward",
        archive.file(), first, name);
  }
}

}  // namespace

State::State(const Archive& archive, const Program& program) {
  require_no_partial_ties(archive);
  std::set<Identity> written;
  std::vector<std::string> names;
  for (const Program::Stored& stored : program.stored) {
    if (stored.is_written) written.insert(identity_of(archive.payloads().at(stored.name)));
    names.push_back(stored.name);
  }
  for (const auto& [name, payload] : archive.payloads()) {
    if (payload.in_state_dict) names.push_back(name);
  }
  std::map<Identity, Entry*> known;
  for (const std::string& name : names) {
    const Payload& payload = archive.payloads().at(name);
    Entry*& entry = known[identity_of(payload)];
    if (!entry) entry = &add(name, payload, written.contains(identity_of(payload)), program.device);
    if (entry->in_state_dict || entry->parameter) named_[name] = entry;
  }
  if (count_trained(parameters_) == 0)
    throw InputError("{}: no parameter requires a gradient, so there is nothing to train",
                     archive.file());
  std::vector<Entry*> entries;
  entries.reserve(program.stored.size());
  for (const Program::Stored& stored : program.stored)
    entries.push_back(known.at(identity_of(archive.payloads().at(stored.name))));
  bind(program, std::move(entries));
}

State::Entry& State::add(const std::string& name, const Payload& payload, bool is_written,
                         at::Device device) {
  Entry& entry =
      entries_.emplace_back(Entry{data::is_training_state(name) ? "(" + name + ")" : name,
                                  payload.type, payload.shape, payload.in_state_dict});
  if (!is_trained(payload) && !is_written) {
    entry.fixed =
        payload.read().to(device, payload.type, false, true, at::MemoryFormat::Contiguous);
    return entry;
  }
  if (c10::isComplexType(payload.type))
    throw InputError("{}: {} is complex; keep it as pairs of reals, and use view_as_complex",
                     payload.file, name);
  const Initializer read = [payload](at::Tensor& tensor, at::Generator&) {
    tensor.copy_(payload.read());
  };
  entry.parameter = &parameters_.emplace_back(
      Parameter{.parts = {{entry.name, payload.shape, read}},
                .role = !c10::isFloatingType(payload.type) ? Parameter::Role::counter
                        : is_trained(payload)              ? Parameter::Role::trained
                                                           : Parameter::Role::buffer,
                .full_precision = is_written || payload.type != at::kFloat});
  return entry;
}

void State::share_with(const Archive& archive, const Program& program) {
  std::vector<Entry*> entries;
  for (const Program::Stored& stored : program.stored) {
    const Payload& payload = archive.payloads().at(stored.name);
    Entry* shared = named_.contains(stored.name) ? named_.at(stored.name) : nullptr;
    if (shared ? shared->shape != payload.shape : payload.in_state_dict) {
      throw InputError(
          "{}: the model that is trained has no {} of its shape; export the same module",
          archive.file(), stored.name);
    }
    entries.push_back(shared ? shared : &add(stored.name, payload, false, program.device));
  }
  bind(program, std::move(entries));
}

/// A weight that only autocast reads, and once, may as well come from the trainer's rounded copy.
/// That spares a kernel for it in forward and one in backward, and gives the same bits.
void State::bind(const Program& program, std::vector<Entry*> entries) {
  std::map<Entry*, int> uses;
  for (size_t index = 0; index < entries.size(); ++index) {
    const Program::Stored& stored = program.stored[index];
    const bool needs_all_digits =
        (uses[entries[index]] += stored.uses) > 1 || stored.uses != stored.uses_in_products;
    if (needs_all_digits && entries[index]->parameter)
      entries[index]->parameter->full_precision = true;
  }
  bound_[&program] = std::move(entries);
}

std::map<std::string, at::Tensor> State::fixed_tensors() const {
  std::map<std::string, at::Tensor> tensors;
  for (const Entry& entry : entries_) {
    if (entry.in_state_dict && !entry.parameter) tensors[entry.name] = entry.fixed;
  }
  return tensors;
}

bool State::is_outside_state_dict(const std::string& name) const {
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  return entry != entries_.end() && !entry->in_state_dict;
}

void State::rename_as_in_checkpoints(data::TensorFile& weights, const std::string& file) const {
  for (const auto& [name, entry] : named_) {
    if (name == entry->name || !weights.tensors.contains(name)) continue;
    const at::Tensor tensor = weights.tensors.extract(name).mapped();
    const auto [kept, is_new] = weights.tensors.try_emplace(entry->name, tensor);
    if (is_new || kept->second.equal(tensor.to(kept->second.dtype()))) continue;
    throw InputError("{}: {} and {} differ, and the model ties them", file, entry->name, name);
  }
}

std::map<std::string, std::string> State::metadata() const {
  Json layout = Json::object();
  for (const auto& [name, entry] : named_) {
    if (entry->in_state_dict)
      layout[name] = Json::array({entry->name, static_cast<int>(entry->type)});
  }
  return {{state_dict_key, layout.dump()}};
}

std::vector<at::Tensor> State::run(const Program& program, const std::vector<at::Tensor>& inputs,
                                   at::ScalarType precision) const {
  const std::vector<Entry*>& entries = bound_.at(&program);
  const bool trains = c10::GradMode::is_enabled();
  std::vector<at::Tensor> tensors;
  std::vector<std::pair<at::Tensor, at::Tensor>> converted;
  for (size_t index = 0; index < entries.size(); ++index) {
    const Parameter* parameter = entries[index]->parameter;
    const at::Tensor& kept = parameter ? parameter->tensor : entries[index]->fixed;
    // What autograd attaches to a buffer must not outlive the step.
    at::Tensor tensor = kept.requires_grad() ? kept : kept.variable_data();
    const bool is_written = program.stored[index].is_written;
    if (parameter && parameter->full_precision && kept.scalar_type() != entries[index]->type) {
      tensor = tensor.to(entries[index]->type);
      if (is_written && trains) converted.emplace_back(kept, tensor);
    } else if (is_written && !trains) {
      tensor = tensor.clone();
    }
    tensors.push_back(std::move(tensor));
  }
  std::vector<at::Tensor> outputs = program.run(tensors, inputs, precision);
  for (const auto& [kept, changed] : converted) kept.variable_data().copy_(changed.detach());
  return outputs;
}

int64_t count_parameters(const Archive& archive) {
  std::set<Identity> seen;
  int64_t count = 0;
  for (const auto& [name, payload] : archive.payloads()) {
    if (is_trained(payload) && seen.insert(identity_of(payload)).second)
      count += c10::multiply_integers(payload.shape);
  }
  return count;
}

bool write_state_dict(const std::string& weights, const std::string& file) {
  data::TensorFile checkpoint = data::read_weights(weights);
  if (!checkpoint.metadata.contains(state_dict_key)) return false;
  if (std::filesystem::path(file).extension() != ".safetensors")
    throw InputError("{}: the name of a state dict ends in .safetensors; give it as --out", file);
  data::TensorFile state_dict{.metadata = checkpoint.metadata};
  for (const char* key : {state_dict_key, "model"}) state_dict.metadata.erase(key);
  naming_file(weights, [&] {
    const Json layout = Json::parse(checkpoint.metadata.at(state_dict_key));
    for (const auto& item : layout.items()) {
      const std::string name = item.value().at(0);
      const int type = item.value().at(1);
      if (!checkpoint.tensors.contains(name) || type < 0 || type > static_cast<int>(at::kBFloat16))
        throw InputError("has no tensor {}", name);
      state_dict.tensors[item.key()] =
          checkpoint.tensors.at(name).to(static_cast<at::ScalarType>(type));
    }
  });
  data::write_safetensors(file, state_dict);
  return true;
}

}  // namespace reprise::models::exported
