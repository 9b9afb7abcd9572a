#include "train/checkpoints.h"

#include <fmt/format.h>

#include <charconv>

#include "run/config_file.h"
#include "run/run_folder.h"

namespace reprise::train {
namespace fs = std::filesystem;
namespace {

std::string random_state_name(graph::Device& device) {
  return "random." + c10::DeviceTypeName(device.where().type(), /*lower_case=*/true);
}

void copy_by_name(const std::map<std::string, at::Tensor>& targets, const data::TensorFile& content,
                  const fs::path& file) {
  for (const auto& [name, target] : targets) {
    const auto found = content.tensors.find(name);
    if (found == content.tensors.end()) {
      throw InputError("{}: has no tensor {}; is it for another model?", file.string(), name);
    }
    if (found->second.sizes() != target.sizes()) {
      throw InputError("{}: {} has the shape [{}], and the model needs [{}]", file.string(), name,
                       fmt::join(found->second.sizes(), ", "), fmt::join(target.sizes(), ", "));
    }
  }
  for (const auto& [name, target] : targets) target.copy_(content.tensors.at(name));
}

/// The place in the data and the best score mean nothing on other data.
void require_same_data(const fs::path& file, const std::string& before, const std::string& now) {
  if (before == now) return;
  throw InputError("{}: the run had {}, and the data now has {}; start a new run from its weights",
                   file.string(), before, now);
}

void write_if_finite(const fs::path& file, const FlatState& state,
                     const data::TensorFile& content) {
  const at::Tensor& values = state.at("values");
  const std::span all(values.data_ptr<float>(), values.numel());
  if (!std::ranges::all_of(all, [](float value) { return std::isfinite(value); })) {
    throw Error("{} was left as it is, because the weights are not finite", file.string());
  }
  fs::create_directories(file.parent_path());
  data::write_safetensors(file, content);
}

}  // namespace

void load_weights(Store& store, const data::TensorFile& content, const fs::path& file,
                  const std::function<bool(const std::string&)>& is_left_out,
                  std::map<std::string, at::Tensor> fixed) {
  auto all = store.named(
      {{"values", store.state().at("values")}, {"counters", store.state().at("counters")}});
  all.merge(fixed);
  auto targets = all;
  if (is_left_out)
    std::erase_if(targets, [&](const auto& named) { return is_left_out(named.first); });
  copy_by_name(targets, content, file);
  for (const auto& [name, tensor] : content.tensors) {
    // Tied weights are stored twice by some writers.
    const auto repeats = [&](const auto& target) {
      const at::Tensor& loaded = content.tensors.at(target.first);
      return loaded.scalar_type() == tensor.scalar_type() && loaded.equal(tensor);
    };
    // Older Llama files hold this table, which follows from the sizes.
    const bool is_derived = name.ends_with("rotary_emb.inv_freq");
    if (!all.contains(name) && !is_derived && std::ranges::none_of(targets, repeats)) {
      throw InputError("{}: the model has no place for {}; is it for another size?", file.string(),
                       name);
    }
  }
}

void load_checkpoint(Trainer& trainer, const fs::path& file) {
  const data::TensorFile content = data::read_safetensors(file);
  const auto text = [&](const std::string& key) -> const std::string& {
    if (content.metadata.contains(key)) return content.metadata.at(key);
    throw InputError("{}: not a checkpoint to resume from: it has no {}", file.string(), key);
  };
  const auto number = [&](const std::string& key) {
    double value = 0;
    const std::string_view digits = text(key);
    if (std::from_chars(digits.begin(), digits.end(), value).ec == std::errc()) return value;
    throw InputError("{}: its {} is not a number", file.string(), key);
  };
  const run::RunConfig& config = trainer.config();
  const Progress progress{
      .step = static_cast<int64_t>(number("step")),
      .position = static_cast<int64_t>(number("position")),
      .lr = config.given_anew.contains("lr") ? config.lr : number("lr"),
      .freeze = config.given_anew.contains("freeze") ? config.freeze : text("freeze")};

  require_same_data(file, text("data"), trainer.recipe().describe_data());
  const std::map<std::string, std::string> lasting = {{"classes", "the dataset's classes have"},
                                                      {"class_names", "the dataset's classes have"},
                                                      {"pixels", "the range of the pixels has"},
                                                      {"operators", "the exported model has"}};
  for (const auto& [key, value] : trainer.recipe().metadata()) {
    if (!lasting.contains(key) || text(key) == value) continue;
    throw InputError("{}: {} changed since; start a new run from these weights", file.string(),
                     lasting.at(key));
  }
  FlatState state = trainer.store().state();
  const bool has_average = std::ranges::any_of(
      content.tensors, [](const auto& named) { return named.first.starts_with("ema."); });
  if (!has_average) state.erase("ema");
  copy_by_name(trainer.store().named(state), content, file);
  copy_by_name(trainer.recipe().fixed_tensors(), content, file);
  if (!has_average) trainer.store().reset_average();
  const auto random = content.tensors.find(random_state_name(trainer.device()));
  if (random != content.tensors.end())
    trainer.device().generator().set_state(random->second.clone());
  trainer.set_progress(progress);
}

double best_score_in(const fs::path& folder, const std::string& data) {
  double score = Checkpoints::no_score;
  if (!exists(folder / run::best_checkpoint_name)) return score;
  auto metadata = data::read_safetensors(folder / run::best_checkpoint_name).metadata;
  require_same_data(folder, metadata["data"], data);
  const std::string_view digits = metadata["score"];
  std::from_chars(digits.begin(), digits.end(), score);
  return score;
}

CheckpointFile::CheckpointFile(Trainer& trainer, run::Channel& channel, fs::path folder,
                               std::string_view name)
    : trainer_(trainer), channel_(channel), folder_(std::move(folder)), name_(name) {}

void CheckpointFile::stage(const FlatState& state, data::TensorFile extras, int64_t due_after) {
  if (trainer_.ranks().rank() > 0) return;
  // Host memory is taken once, and a second time only if a write is in the way.
  if (!waiting_ && !writing_.valid()) waiting_ = std::move(written_);
  if (!waiting_) {
    waiting_ = std::make_unique<Copy>(Copy{.copied = trainer_.device().make_marker()});
    for (const auto& [kind, buffer] : state) {
      if (buffer.numel() == 0) continue;
      waiting_->state[kind] = trainer_.device()
                                  .staging_bytes(buffer.nbytes())
                                  .view(buffer.scalar_type())
                                  .view(buffer.sizes());
    }
  }
  for (const auto& [kind, copy] : waiting_->state)
    copy.copy_(state.at(kind), /*non_blocking=*/true);
  waiting_->copied->place();
  waiting_->step = trainer_.progress().step;
  waiting_->due_after = due_after;
  waiting_->content = std::move(extras);
  for (const auto& [name, tensor] : trainer_.recipe().fixed_tensors())
    waiting_->content.tensors[name] = tensor.cpu();
  waiting_->content.metadata.merge(trainer_.recipe().metadata());
  waiting_->content.metadata.insert({{"format", "pt"},
                                     {"format_version", std::to_string(run::format_version)},
                                     {"model", trainer_.config().model},
                                     {"data", trainer_.recipe().describe_data()},
                                     {"step", std::to_string(waiting_->step)}});
}

void CheckpointFile::end_write() {
  try {
    writing_.get();
    error_.clear();
    channel_.emit_event(run::CheckpointEvent{written_->step, name_});
  } catch (const std::exception& error) {
    if (error_ != error.what()) channel_.emit_event(run::NoticeEvent{written_->step, error.what()});
    error_ = error.what();
  }
}

void CheckpointFile::advance(int64_t last_finite_step, bool wait) {
  if (writing_.valid()) {
    if (!wait && writing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    end_write();
  }
  if (!waiting_ || waiting_->due_after > last_finite_step) return;
  if (!wait && !waiting_->copied->reached()) return;
  waiting_->copied->wait();
  written_ = std::move(waiting_);
  writing_ = std::async(std::launch::async, [this, &copy = *written_] {
    copy.content.tensors.merge(trainer_.store().named(copy.state));
    write_if_finite(folder_ / name_, copy.state, copy.content);
  });
  if (wait) end_write();
}

Checkpoints::Checkpoints(Trainer& trainer, run::Channel& channel, const fs::path& folder,
                         double best_score)
    : trainer_(trainer),
      last_(trainer, channel, folder, run::last_checkpoint_name),
      best_(trainer, channel, folder, run::best_checkpoint_name),
      best_score_(best_score) {}

void Checkpoints::offer_best(double score) {
  if (!(score > best_score_)) return;
  best_score_ = score;
  const FlatState& state = trainer_.store().state();
  const at::Tensor& validated = state.at(state.at("ema").numel() > 0 ? "ema" : "values");
  best_.stage({{"values", validated}, {"counters", state.at("counters")}},
              {.metadata = {{"score", fmt::to_string(score)}}}, 0);
}

void Checkpoints::stage_last() {
  requested_ = false;
  const Progress& progress = trainer_.progress();
  data::TensorFile extras{
      {{random_state_name(trainer_.device()), trainer_.device().generator().get_state()}},
      {{"position", std::to_string(progress.position)},
       {"lr", fmt::to_string(progress.lr)},

       {"freeze", progress.freeze}}};
  // Only the next step's loss shows whether the last update left usable weights.
  last_.stage(trainer_.store().state(), std::move(extras), progress.step + 1);
}

void Checkpoints::advance(int64_t last_finite_step) {
  best_.advance(last_finite_step, false);
  last_.advance(last_finite_step, false);
  if (requested_ && last_.is_idle()) stage_last();
}

void Checkpoints::flush() {
  const int64_t step = trainer_.progress().step;
  if (requested_) stage_last();
  finish_safe_writes(step + 1);
}

void Checkpoints::finish_safe_writes(int64_t last_finite_step) {
  best_.advance(last_finite_step, true);
  last_.advance(last_finite_step, true);
}

}  // namespace reprise::train
