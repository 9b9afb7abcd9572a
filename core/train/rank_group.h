#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include <mutex>
#include <thread>

#include "run/launch.h"
#include "train/ranks.h"

namespace reprise::train {

/// Ranks on c10d. The hosts talk through Gloo, and GPUs through NCCL. A heartbeat finds a rank that
/// has died or hangs, since a replayed all-reduce would wait for it for ever.
class RankGroup : public Ranks {
 public:
  RankGroup(const run::Launch& launch, c10::intrusive_ptr<c10d::Store> store);
  ~RankGroup() override;

  int rank() const override { return launch_.rank; }
  int size() const override { return launch_.size; }
  std::string own_device(const std::string& choice) const override;
  void average(const at::Tensor& values) override;
  void take_from_first(const at::Tensor& values) override;
  std::vector<std::string> exchange(const std::string& text) override;
  void give_up(const std::string& reason) override;

 private:
  c10::intrusive_ptr<c10d::Backend> connect_hosts(const std::string& name,
                                                  std::chrono::seconds patience) const;
  void beat(const std::stop_token& stop);
  void finish(const c10::intrusive_ptr<c10d::Work>& work);
  [[noreturn]] void fail();

  run::Launch launch_;
  c10::intrusive_ptr<c10d::Store> store_;
  c10::intrusive_ptr<c10d::Backend> hosts_, pulse_, gpus_;
  std::mutex making_gpus_;
  std::atomic<bool> is_broken_ = false;
  std::atomic<bool> has_given_up_ = false;
  std::jthread heartbeat_;
};

}  // namespace reprise::train
