#include "train/ranks.h"

#include <ATen/Parallel.h>
#include <fcntl.h>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include <list>

#include "base/error.h"
#include "base/files.h"
#include "base/subprocess.h"
#include "train/rank_group.h"

namespace reprise::train {
namespace {

class OneRank final : public Ranks {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  std::string own_device(const std::string& choice) const override { return choice; }
  void average(const at::Tensor& /*values*/) override {}
  void take_from_first(const at::Tensor& /*values*/) override {}
  std::vector<std::string> exchange(const std::string& text) override { return {text}; }
  void give_up(const std::string& /*reason*/) override {}
};

/// Rank 0 holds a lock on this file beside the one where they meet.
constexpr const char* sign_of_life_suffix = ".first";

/// Ranks 1 and up on this machine. They meet in a private file, so no port is open to others.
class Followers {
 public:
  explicit Followers(int size) : threads_before_(at::get_num_threads()) {
    sign_of_life_.try_lock();
    const int threads = std::max(threads_before_ / size, 1);
    at::set_num_threads(threads);
    for (int rank = 1; rank < size; ++rank) {
      processes_.emplace_back(
          std::vector<std::string>{program_folder() / "reprise", "train"},
          Subprocess::Setup{
              .environment = {fmt::format("RANK={}", rank), fmt::format("LOCAL_RANK={}", rank),
                              fmt::format("WORLD_SIZE={}", size),
                              fmt::format("OMP_NUM_THREADS={}", threads),
                              fmt::format("{}={}", run::meeting_file_variable, meeting_file())}});
    }
  }

  ~Followers() {
    at::set_num_threads(threads_before_);
    // They are killed if they take longer than this to end.
    for (int looks = 0; looks < 200 && !std::ranges::all_of(processes_, has_ended); ++looks) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }

  std::string meeting_file() const { return folder_.path() / "store"; }

  void require_alive() {
    if (std::ranges::any_of(processes_, has_ended)) throw Error("a rank ended as it started");
  }

 private:
  static bool has_ended(Subprocess& process) { return process.status().has_value(); }

  TemporaryFolder folder_;
  FileHandle sign_of_life_{meeting_file() + sign_of_life_suffix, O_RDWR | O_CREAT};
  std::list<Subprocess> processes_;
  int threads_before_;
};

c10::intrusive_ptr<c10d::Store> open_store(const run::Launch& launch) {
  // With a count that is never reached, nobody removes the file under the others.
  if (!launch.meeting_file.empty())
    return c10::make_intrusive<c10d::FileStore>(launch.meeting_file, -1);
  const c10d::TCPStoreOptions options{.port = static_cast<uint16_t>(launch.port),
                                      .isServer = launch.rank == 0 && !launch.launcher_has_store,
                                      .waitWorkers = false};
  return c10::make_intrusive<c10d::PrefixStore>(
      "reprise" + launch.attempt, c10::make_intrusive<c10d::TCPStore>(launch.address, options));
}

}  // namespace

std::unique_ptr<Ranks> one_rank() { return std::make_unique<OneRank>(); }

std::unique_ptr<Ranks> meet_ranks(const run::Launch& launch, const run::OnProgress& progress) {
  c10::intrusive_ptr<c10d::Store> store = open_store(launch);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(10);
  // Rank 0 counts itself last, so that nobody goes on to wait for one that has died meanwhile.
  int64_t met = store->add("met", launch.rank > 0 ? 1 : 0);
  for (; met < launch.size;
       met = store->add("met", launch.rank == 0 && met == launch.size - 1 ? 1 : 0)) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw Error("only {} of {} ranks came within ten minutes", met, launch.size);
    }
    if (launch.rank > 0 && !launch.meeting_file.empty() &&
        !FileHandle(launch.meeting_file + sign_of_life_suffix, O_RDONLY).is_locked()) {
      throw Error("rank 0 ended before the ranks had met");
    }
    if (progress) progress("Waiting for the ranks", static_cast<double>(met) / launch.size);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return std::make_unique<RankGroup>(launch, std::move(store));
}

std::shared_ptr<Ranks> join_ranks(int64_t count, const run::OnProgress& progress) {
  if (const run::Launch launch = run::this_launch(); launch.size > 1) {
    return meet_ranks(launch, progress);
  }
  if (count == 1) return one_rank();
  struct Team {
    Followers followers;
    std::unique_ptr<Ranks> ranks;
  };
  const auto size = static_cast<int>(count);
  const std::shared_ptr<Team> team(new Team{Followers(size)});
  team->ranks = meet_ranks({.size = size, .meeting_file = team->followers.meeting_file()},
                           [&](std::string_view what, double share) {
                             team->followers.require_alive();
                             progress(what, share);
                           });
  return {team, team->ranks.get()};
}

}  // namespace reprise::train
