#include "train/rank_group.h"

#include <ATen/ops/zeros.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "base/error.h"
#include "base/interruption.h"
#include "base/text.h"
#include "graph/collectives.h"
#include "graph/device.h"

namespace reprise::train {
namespace {

using namespace std::chrono_literals;

constexpr const char* failure_key = "failure";

}  // namespace

RankGroup::RankGroup(const run::Launch& launch, c10::intrusive_ptr<c10d::Store> store)
    : launch_(launch),
      store_(std::move(store)),
      // A run may be paused, or rank 0 may validate, for any time.
      hosts_(connect_hosts("hosts", 24h * 20)),
      // On one machine a dead rank's sockets close, and a silent one is only suspended.
      pulse_(connect_hosts("pulse", launch.meeting_file.empty() ? 20s : 24h * 20)),
      heartbeat_(std::bind_front(&RankGroup::beat, this)) {}

RankGroup::~RankGroup() {
  heartbeat_ = {};
  if (gpus_ && !is_broken_) gpus_->shutdown();
  // Its destructor would wait for work that a hanging rank never finishes.
  if (is_broken_) std::ignore = hosts_.release();
}

c10::intrusive_ptr<c10d::Backend> RankGroup::connect_hosts(const std::string& name,
                                                           std::chrono::seconds patience) const {
  using Gloo = c10d::ProcessGroupGloo;
  const auto options = Gloo::Options::create(patience);
  const char* interface = std::getenv("GLOO_SOCKET_IFNAME");
  if (!launch_.meeting_file.empty()) {
    options->devices = {Gloo::createDeviceForHostname("127.0.0.1")};
  } else {
    options->devices = {interface ? Gloo::createDeviceForInterface(split(interface, ",").at(0))
                                  : Gloo::createDefaultDevice()};
  }
  return c10::make_intrusive<Gloo>(c10::make_intrusive<c10d::PrefixStore>(name, store_), rank(),
                                   size(), options);
}

/// Ends on all ranks together, as soon as one of them leaves.
void RankGroup::beat(const std::stop_token& stop) {
  try {
    for (std::vector<at::Tensor> votes = {at::zeros({2})}; votes[0][0].item<float>() == 0;) {
      votes[0][0] = sleep_unless(stop, 250ms) ? 0 : 1;
      votes[0][1] = has_given_up_ ? 1 : 0;
      pulse_->allreduce(votes)->wait();
      if (votes[0][1].item<float>() > 0) throw Error("a rank gave up");
    }
  } catch (const std::exception&) {
    is_broken_ = true;
    const std::lock_guard lock(making_gpus_);
    if (gpus_) gpus_->abort();
  }
}

void RankGroup::fail() {
  is_broken_ = true;
  std::string reason = "another rank was killed or does not answer; resume the run";
  try {
    if (store_->check({failure_key})) reason = store_->get_to_str(failure_key);
  } catch (const std::exception&) {
    reason = "rank 0 was killed or does not answer; resume the run";
  }
  throw Error("{}", reason);
}

void RankGroup::finish(const c10::intrusive_ptr<c10d::Work>& work) {
  for (int looks = 0; !work->isCompleted(); ++looks) {
    if (is_broken_) fail();
    std::this_thread::sleep_for(looks < 1000 ? 20us : 2ms);
  }
  if (!work->isSuccess()) fail();
}

std::string RankGroup::own_device(const std::string& choice) const {
  const std::string wanted = lowercase(choice);
  if (wanted.starts_with("cuda:")) {
    throw InputError("device: several ranks cannot share {}; choose GPUs by CUDA_VISIBLE_DEVICES",
                     choice);
  }
  const auto has_gpu = [](int index) {
    return graph::find_gpu(index).finding.level == run::Finding::Level::ok;
  };
  if ((wanted != "auto" && wanted != "cuda") || !has_gpu(0)) return choice;
  // Slurm can show each task its own GPU alone.
  const bool sees_own_only = launch_.meeting_file.empty() && !has_gpu(1);
  return fmt::format("cuda:{}", sees_own_only ? 0 : launch_.local_rank);
}

void RankGroup::average(const at::Tensor& values) {
  std::vector<at::Tensor> tensors = {values};
  if (values.is_cpu()) {
    finish(hosts_->allreduce(tensors));
    values.div_(size());
    return;
  }
  if (const std::lock_guard lock(making_gpus_); !gpus_) {
    gpus_ = graph::gpu_collectives(c10::make_intrusive<c10d::PrefixStore>("gpus", store_), rank(),
                                   size());
  }
  if (is_broken_) fail();
  // Waiting only makes the current stream follow NCCL's.
  gpus_->allreduce(tensors, {.reduceOp = c10d::ReduceOp::AVG})->wait();
}

void RankGroup::take_from_first(const at::Tensor& values) {
  if (values.numel() == 0) return;
  std::vector<at::Tensor> on_host = {values.cpu()};
  finish(hosts_->broadcast(on_host));
  values.copy_(on_host[0]);
}

std::vector<std::string> RankGroup::exchange(const std::string& text) {
  if (is_broken_) fail();
  std::vector<at::Tensor> lengths = {at::zeros({size()}, at::kLong)};
  lengths[0][rank()] = std::ssize(text);
  finish(hosts_->allreduce(lengths));
  std::vector<std::string> texts(size());
  for (int from = 0; from < size(); ++from) {
    const auto length = lengths[0][from].item<int64_t>();
    if (length == 0) continue;
    std::vector<at::Tensor> bytes = {at::zeros({length}, at::kByte)};
    auto* letters = static_cast<char*>(bytes[0].data_ptr());
    if (from == rank()) std::ranges::copy(text, letters);
    finish(hosts_->broadcast(bytes, {.rootRank = from}));
    texts[from].assign(letters, length);
  }
  return texts;
}

void RankGroup::give_up(const std::string& reason) {
  has_given_up_ = true;
  try {
    if (!is_broken_)
      store_->compareSet(failure_key, "", fmt::format("rank {}: {}", rank(), reason));
  } catch (const std::exception&) {
    is_broken_ = true;
  }
}

}  // namespace reprise::train
