#include <ATen/ATen.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <cupti.h>
#include <malloc.h>

#include <thread>

#include "engine_support/harness.h"
#include "profile/recorder.h"
#include "run/run_folder.h"
#include "trace/reader.h"
#include "trace/summary.h"

namespace reprise::testing {
namespace {

class RealGpu : public OnDevice {
 protected:
  struct Memory {
    int64_t device = 0;
    int64_t host = 0;
  };

  static run::Settings llama(run::Settings settings = {}) {
    settings.insert({{"model", "llama3-debug"},
                     {"data", "builtin:stories"},
                     {"precision", "bf16"},
                     {"eval_batches", "4"},
                     {"sample_tokens", "8"}});
    return settings;
  }

  static Memory memory() {
    size_t free = 0;
    size_t total = 0;
    cudaDeviceSynchronize();
    c10::cuda::CUDACachingAllocator::emptyCache();
    cudaMemGetInfo(&free, &total);
    const struct mallinfo2 heap = mallinfo2();
    return {static_cast<int64_t>(total - free), static_cast<int64_t>(heap.uordblks + heap.hblkhd)};
  }

  /// Libraries fill caches in the first rounds.
  static void expect_flat(const char* what, int rounds, const std::function<void()>& round) {
    for (int warm = 0; warm < std::max(rounds / 2, 3); ++warm) round();
    const Memory before = memory();
    for (int done = 0; done < rounds; ++done) round();
    const Memory after = memory();
    fmt::print("{} {}: device {:+} bytes, host {:+} bytes\n", rounds, what,
               after.device - before.device, after.host - before.host);
    EXPECT_LE(after.device - before.device, 4 << 20) << what;
    EXPECT_LE(after.host - before.host, 4 << 20) << what;
  }
};

TEST_P(RealGpu, Llama3IsBitIdenticalEagerReplayedAndFlipped) {
  REQUIRE_TEST_DATA();
  Trial trial{llama({{"data", test_data() / "tinyshakespeare.txt"}, {"steps", "200"}})};
  const Trained eager = train_eagerly(trial);
  const Trained replayed = train(trial);
  for (int flip = 1; flip < 10; ++flip) {
    trial.script.emplace(20 * flip,
                         run::SetGraphMode{flip % 2 == 1 ? run::Tier::off : run::Tier::step});
  }
  const Trained flipped = train(trial);
  EXPECT_EQ(replayed.count(run::StepMode::replay), 197);
  EXPECT_EQ(flipped.count(run::StepMode::replay), 97);
  EXPECT_TRUE(identical(eager, replayed));
  EXPECT_TRUE(identical(eager, flipped));
}

TEST_P(RealGpu, FiftyRecordingsAfterCaptureShowTheSameLabelledKernels) {
  const auto trainer = make_trainer(llama());
  run_steps(*trainer, 20);
  std::set<int64_t> event_counts;
  expect_flat("recordings", 50, [&] {
    profile::Recorder recorder(trainer->device().activity());
    recorder.begin_step(1);
    run_steps(*trainer, 1);
    recorder.end_step();
    const trace::Summary summary = summarize(to_trace(recorder.finish(), ""));
    EXPECT_EQ(summary.graph_launches, 1);
    EXPECT_GE(summary.labelled_share(), 0.99);
    EXPECT_GE(summary.module_share(), 0.7);
    event_counts.insert(summary.gpu_events);
  });
  EXPECT_EQ(event_counts.size(), 1);
}

TEST_P(RealGpu, NcclsAverageIsReplayedWithTheStep) {
  const std::vector<double> alone =
      run_steps(*make_trainer(llama({{"deterministic", "true"}, {"accumulate", "2"}})), 10);
  const TempFolder folder;
  const auto trainer = make_trainer(llama({{"deterministic", "true"}, {"accumulate", "2"}}), {},
                                    train::meet_ranks({.meeting_file = folder / "store"}));
  EXPECT_EQ(run_steps(*trainer, 10), alone);
  profile::Recorder recorder(trainer->device().activity());
  run_steps(*trainer, 1);
  const trace::Trace trace = to_trace(recorder.finish(), "");
  // With one rank, NCCL's average is a kernel named oneRankReduce.
  EXPECT_TRUE(std::ranges::any_of(trace.search("reduce"), [&](trace::SliceId slice) {
    const bool is_nccl = trace.kind(slice) == trace::Kind::communication ||
                         trace.name(slice).contains("oneRankReduce");
    return is_nccl && trace.graph_node(slice) != 0;
  }));
}

TEST_P(RealGpu, ReplayedKernelsHaveTheLabelsOfEagerOnes) {
  const Trained run = train({llama({{"steps", "12"}, {"graph_warmup", "5"}}),
                             {{3, run::Record{1}}, {9, run::Record{1}}}});
  const auto labels = [&](size_t index) {
    const trace::Trace trace =
        trace::read_trace(*run.folder / run.history.recordings.at(index).file);
    std::vector<std::string> all;
    for (const trace::SliceId slice : trace.gpu_work()) {
      // A graph turns some copies and fills into kernels.
      if (trace.kind(slice) != trace::Kind::kernel || trace.name(slice).starts_with("mem") ||
          trace.name(slice).contains("clear_words"))
        continue;
      all.push_back(fmt::format("{} {} {}", trace.module_path(slice), to_string(trace.phase(slice)),
                                trace.name(slice)));
    }
    std::ranges::sort(all);
    return all;
  };
  EXPECT_GT(labels(0).size(), 100);
  EXPECT_EQ(labels(0), labels(1));
}

TEST_P(RealGpu, SwitchesAndRecapturesLeaveMemoryFlat) {
  const auto trainer = make_trainer(llama());
  expect_flat("pairs of switches", 100, [&] {
    for (const run::Tier tier : {run::Tier::off, run::Tier::step}) {
      trainer->tiers().want(tier);
      run_steps(*trainer, 1);
    }
  });
  expect_flat("captures", 20, [&] {
    trainer->graphs().drop_graphs();
    run_steps(*trainer, 4);
  });
}

TEST_P(RealGpu, FailedCapturesLeaveMemoryFlat) {
  int failures = 0;
  const auto trainer = make_trainer(
      {}, {.meddle = [&](profile::Phase phase, const at::Tensor& tensor) {
        if (phase != profile::Phase::forward || !is_hooked()) return;
        const at::Tensor large = tensor.new_empty({16 << 20});
        if (++failures % 2 == 0) throw std::runtime_error("injected");
        c10::impl::VirtualGuardImpl(at::kCUDA).getStream(tensor.device()).synchronize();
      }});
  expect_flat("pairs of failed captures", 20, [&] {
    trainer->tiers().retry();
    trainer->graphs().forget_failures();
    run_steps(*trainer, 6);
  });
  EXPECT_EQ(failures, 60);
}

TEST_P(RealGpu, RunsInOneProcessLeaveMemoryFlat) {
  expect_flat("runs", 20, [&] {
    // As in a Session, each has a thread of its own.
    std::jthread([&] {
      EXPECT_EQ(train({llama({{"steps", "6"}, {"record", "5:5"}})}).count(run::StepMode::replay),
                3);
    });
  });
}

TEST_P(RealGpu, SteadyReplayReservesAtMostATenthMoreThanEager) {
  const auto reserved = [&](const char* tier) {
    return train({llama({{"cuda_graph", tier}, {"steps", "280"}, {"eval_every", "100"}}),
                  {{275, run::Stop{}}}})
        .history.shapes.memory_bytes;
  };
  const int64_t eager = reserved("off");
  const int64_t replayed = reserved("on");
  fmt::print("reserved: eager {} bytes, replayed {} bytes\n", eager, replayed);
  EXPECT_LE(replayed, eager * 11 / 10);
}

TEST_P(RealGpu, OtherThreadsAllocateAndPinDuringACapture) {
  int loads = 0;
  const Trained run = expect_equals_eager(
      {.toy = {.meddle = [&](profile::Phase, const at::Tensor&) {
         if (!is_hooked()) return;
         std::jthread([&] {
           const int64_t size = int64_t{++loads} << 22;
           EXPECT_TRUE(at::empty({size}, at::TensorOptions().pinned_memory(true)).is_pinned());
           EXPECT_TRUE(at::empty({size}, at::kCUDA).is_cuda());
         });
       }}});
  EXPECT_GE(loads, 3);
  EXPECT_EQ(run.count(run::StepMode::replay), 21);
}

TEST_P(RealGpu, TrainsOnWhenAnotherProfilerHoldsCupti) {
  CUpti_SubscriberHandle other = nullptr;
  ASSERT_EQ(cuptiSubscribe(
                &other, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr),
            CUPTI_SUCCESS);
  const Trained run = train({{{"record", "10:11"}}});
  cuptiUnsubscribe(other);
  EXPECT_EQ(run.count(run::StepMode::replay), 21);
  EXPECT_EQ(run.history.recordings.at(0).note, "another profiler holds CUPTI");
  EXPECT_THAT(trace::read_trace(*run.folder / run.history.recordings[0].file).report().notes,
              ::testing::Contains(::testing::HasSubstr("another profiler")));
}

TEST_P(RealGpu, ALostContextEndsTheRunAndKeepsTheCheckpoint) {
  // The context does not come back, so this takes a process of its own.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto lose_context = [&] {
    const Toy toy{.on_batch = [](int64_t index, const at::Tensor&) {
      // An index out of range ends in a device-side assertion.
      if (index == 14)
        std::ignore = at::ones({2}, at::kCUDA)
                          .gather(0, at::full({1}, 5, at::dtype(at::kLong).device(at::kCUDA)));
    }};
    const Trained run = train({{{"save_every", "10"}, {"record", "13:20"}},
                               {{10, run::Pause{}}, {10, run::Resume{}}},
                               toy});
    fmt::print(stderr, "{} with {} tensors\n", run.history.end->reason, run.checkpoint.size());
    return run.history.end->needs_restart && run.checkpoint.contains("head.weight");
  };
  EXPECT_EXIT(std::exit(lose_context() ? 0 : 1), ::testing::ExitedWithCode(0), "restart Reprise");
}

RUN_ON(RealGpu, "gpu");

}  // namespace
}  // namespace reprise::testing
