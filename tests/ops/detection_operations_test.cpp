#include <ATen/ATen.h>
#include <nlohmann/json.hpp>
#include <torch/csrc/autograd/autograd.h>

#include <barrier>
#include <thread>

#include "engine_support/harness.h"
#include "ops/assignment.h"
#include "ops/deformable.h"

namespace reprise::testing {
namespace {

using at::Tensor;

/// Of one problem, whose pairs must be as many as can be and use no target twice.
double total_cost(const Tensor& costs, const Tensor& chosen) {
  const Tensor queries = (chosen >= 0).nonzero().flatten();
  const Tensor targets = chosen.index({queries});
  EXPECT_EQ(std::get<0>(at::_unique(targets)).numel(), std::min(costs.size(0), costs.size(1)));
  EXPECT_EQ(targets.numel(), std::min(costs.size(0), costs.size(1)));
  return costs.index({targets, queries}).to(at::kDouble).sum().item<double>();
}

/// Four problems: unrelated costs, many ties, all equal, and targets that all want the same
/// queries.
Tensor varied_costs(int64_t targets, int64_t queries) {
  return at::stack({at::randn({targets, queries}), at::randint(3, {targets, queries}, at::kFloat),
                    at::ones({targets, queries}), at::rand({targets, 1}) * at::rand({1, queries})});
}

class Assignment : public OnDevice {
 protected:
  Tensor assign(const Tensor& costs, const Tensor& counts) const {
    const auto device = open_device();
    return ops::assign(costs.to(device->where()), counts.to(device->where())).cpu();
  }
};

TEST_P(Assignment, TotalCostEqualsScipys) {
  REQUIRE_REFERENCE_PYTHON();
  at::manual_seed(1);
  data::TensorFile problems;
  std::map<std::string, double> ours;
  for (const auto& [targets, queries] : std::vector<std::pair<int64_t, int64_t>>{
           {1, 1}, {5, 5}, {30, 300}, {300, 300}, {40, 7}, {400, 300}, {3, 1024}}) {
    if (targets > 100 && wants_small_inputs()) continue;
    const Tensor costs = varied_costs(targets, queries).expand({4, -1, -1, -1});
    const Tensor counts = at::tensor({targets, targets / 2, int64_t{1}, int64_t{0}}).unsqueeze(1);
    const Tensor chosen = assign(costs, counts);
    EXPECT_TRUE(chosen.equal(ops::assign(costs, counts))) << "the devices differ";
    for (int64_t at = 0; at < 16; ++at) {
      const std::string name = fmt::format("{} by {}, problem {}", targets, queries, at);
      problems.tensors[name] = costs[0][at % 4].narrow(0, 0, counts[at / 4].item<int64_t>());
      ours[name] = total_cost(problems.tensors[name], chosen[at / 4][at % 4]);
    }
  }
  const TempFolder folder;
  data::write_safetensors(folder / "problems", problems);
  const Process::Result solved = run_reference("rfdetr.py", {"least_costs", folder / "problems"});
  ASSERT_EQ(solved.status, 0) << solved.err;
  const auto theirs = nlohmann::json::parse(solved.out);
  for (const auto& [name, total] : ours) EXPECT_NEAR(total, theirs.at(name), 1e-9) << name;
}

TEST_P(Assignment, CostsThatAreNotFiniteAreAvoidedAndCannotHangIt) {
  at::manual_seed(2);
  for (const float invalid : {NAN, HUGE_VALF, -HUGE_VALF}) {
    const Tensor costs = at::rand({4, 20, 50});
    costs[0].masked_fill_(at::rand({20, 50}) < 0.5, invalid);
    costs[1].fill_(invalid);
    costs[2].narrow(0, 3, 5).fill_(invalid);
    costs[3].mul_(3e38).narrow(1, 0, 40).fill_(invalid);
    const Tensor chosen = assign(costs, at::tensor(20));
    for (int64_t problem = 0; problem < 4; ++problem)
      EXPECT_EQ(std::isfinite(total_cost(costs[problem], chosen[problem])), problem == 0);
  }
  EXPECT_THAT([&] { assign(at::zeros({1, 1025, 2}), at::tensor(1)); },
              throws<c10::Error>("at most 1024"));
}

/// Threads that work together as a block of the GPU does.
struct ThreadTeam {
  int own;
  std::barrier<>& meeting;
  std::vector<double>& offers;

  int member() const { return own; }
  int size() const { return static_cast<int>(offers.size()); }
  void wait() const { meeting.arrive_and_wait(); }
  template <typename Value>
  Value least(Value value) const {
    wait();
    offers[own] = value;
    wait();
    return static_cast<Value>(std::ranges::min(offers));
  }
};

TEST(AssignmentTeam, FindsWhatOneThreadFinds) {
  at::manual_seed(3);
  for (const auto& [targets, queries] : {std::pair{12, 31}, {14, 9}, {2, 3}}) {
    const Tensor costs = varied_costs(targets, queries);
    const Tensor counts = at::full({4}, targets, at::kInt);
    const Tensor chosen = at::empty({4, queries}, at::kLong);
    for (int64_t problem = 0; problem < 4; ++problem) {
      std::vector<double> offers(5);
      std::barrier meeting(std::ssize(offers));
      ops::AssignmentState state;
      std::vector<std::jthread> members(offers.size());
      for (int own = 0; own < std::ssize(members); ++own) {
        members[own] = std::jthread([&, own] {
          ThreadTeam team{own, meeting, offers};
          ops::solve_assignment(team, ops::assignments_in(costs, counts, chosen), problem, state);
        });
      }
    }
    EXPECT_TRUE(chosen.equal(ops::assign(costs, counts)));
  }
}

class DeformableAttention : public OnDevice {
 protected:
  static Tensor by_grid_sample(const Tensor& values, const Tensor& reads, const Tensor& boxes) {
    const auto [batch, side, heads, queries] =
        std::array{values.size(0), values.size(1), values.size(3) / 16, reads.size(1)};
    const Tensor offsets = reads.narrow(2, 0, heads * 4).view({batch, queries, heads, 2, 2});
    const Tensor weights =
        reads.narrow(2, heads * 4, heads * 2).unflatten(2, {heads, 2}).softmax(3);
    const std::vector<Tensor> box = boxes.view({batch, queries, 1, 1, 4}).chunk(2, 4);
    const Tensor grid = (2 * (box[0] + offsets * box[1] / 4) - 1).transpose(1, 2).flatten(0, 1);
    const Tensor maps = values.permute({0, 3, 1, 2}).reshape({-1, 16, side, side});
    const Tensor seen = at::grid_sampler(maps, grid, 0, 0, false);
    return (seen * weights.transpose(1, 2).flatten(0, 1).unsqueeze(1))
        .sum(3)
        .view({batch, -1, queries})
        .mT();
  }

  /// Values, reads, boxes and the output's gradient. Many points lie outside the map.
  static std::vector<Tensor> drawn(at::ScalarType type, std::array<int64_t, 4> shape) {
    at::manual_seed(0);
    const auto [batch, side, heads, queries] = shape;
    return {at::randn({batch, side, side, heads * 16}).to(type),
            (2 * at::randn({batch, queries, heads * 6})).to(type), at::rand({batch, queries, 4}),
            at::randn({batch, queries, heads * 16}).to(type)};
  }

  /// The gradients of the three inputs, and the output.
  template <typename Form>
  static std::vector<Tensor> results(Form form, std::vector<Tensor> tensors, at::Device device) {
    for (Tensor& tensor : tensors) tensor = tensor.to(device).detach().requires_grad_();
    const Tensor output = form(tensors[0], tensors[1], tensors[2]);
    std::vector<Tensor> all =
        torch::autograd::grad({output}, {tensors[0], tensors[1], tensors[2]}, {tensors[3]});
    all.push_back(output);
    for (Tensor& tensor : all) tensor = tensor.detach().cpu().to(at::kDouble);
    return all;
  }
};

TEST_P(DeformableAttention, MatchesGridSampleBothWays) {
  const auto device = open_device();
  for (const auto& [type, tolerance] :
       {std::pair{at::kFloat, 1e-5}, {at::kHalf, 1e-3}, {at::kBFloat16, 8e-3}}) {
    for (int trial = 0; trial < 8; ++trial) {
      std::vector<Tensor> inputs = drawn(type, {up_to(3), up_to(12), up_to(17), up_to(600)});
      const std::vector<Tensor> ours = results(ops::deformable_attention, inputs, device->where());
      for (Tensor& input : inputs) input = input.to(at::kDouble);
      const std::vector<Tensor> exact = results(by_grid_sample, inputs, at::kCPU);
      for (size_t at = 0; at < exact.size(); ++at) {
        EXPECT_LT(((ours[at] - exact[at]).norm() / exact[at].norm()).item<double>(), tolerance)
            << "result " << at << " of " << exact[at].sizes() << " in " << type;
      }
    }
  }
}

TEST_P(DeformableAttention, GradientOfValuesDependsOnNeitherOrderNorScale) {
  const auto device = open_device();
  std::vector<Tensor> inputs = drawn(at::kFloat, {2, 7, 3, 500});
  const auto of_values = [&] {
    return results(ops::deformable_attention, inputs, device->where())[0];
  };
  const Tensor first = of_values();
  for (size_t at = 1; at < inputs.size(); ++at) inputs[at] = inputs[at].flip(1);
  EXPECT_TRUE(of_values().equal(first));
  inputs[3] *= 0x1p-60;
  EXPECT_TRUE(of_values().equal(first * 0x1p-60));
  inputs[3].zero_();
  EXPECT_EQ(of_values().count_nonzero().item<int>(), 0);
  // An overflow in fp16 has to reach the optimizer, which then skips the step.
  for (const float invalid : {HUGE_VALF, NAN}) {
    inputs[3][0][0][0] = invalid;
    EXPECT_FALSE(of_values().isfinite().all().item<bool>());
  }
}

TEST_P(DeformableAttention, BoxesThatAreNotFiniteSeeNothing) {
  const auto device = open_device();
  std::vector<Tensor> inputs = drawn(at::kFloat, {2, 7, 3, 500});
  for (const float invalid : {NAN, HUGE_VALF, -1e30F}) {
    inputs[2].narrow(2, 0, 2).fill_(invalid);
    const Tensor output = results(ops::deformable_attention, inputs, device->where()).back();
    EXPECT_EQ(output.count_nonzero().item<int>(), 0);
  }
}

RUN_ON_BOTH_DEVICES(Assignment);
RUN_ON_BOTH_DEVICES(DeformableAttention);

}  // namespace
}  // namespace reprise::testing
