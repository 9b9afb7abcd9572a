#include "cuda/anchor_loss.h"
#include "cuda/complete_iou.cuh"

namespace reprise::cuda {

constexpr int bins = ops::distance_bins;
constexpr float longest = ops::longest_distance;
using Four = Pack<float, 4>;
static_assert(AnchorLoss::anchors_per_block * 4 == threads);

/// A thread takes one edge of one anchor of one image.
struct Edge {
  __device__ explicit Edge(const AnchorLoss& loss)
      : loss(loss),
        item(thread_index() / 4),
        side(threadIdx.x % 4),
        image(item / loss.anchors),
        anchor(item % loss.anchors) {}

  __device__ bool exists() const { return image < loss.batch; }
  __device__ float centre() const { return loss.centres[4 * anchor + side]; }
  __device__ float reach() const { return loss.reach[4 * anchor + side]; }

  /// The row among all images' targets, or -1.
  __device__ int owner() const {
    const unsigned long long claim = loss.claims[item];
    return claim == 0 ? -1 : image * loss.target_rows + ~static_cast<int>(claim);
  }

  /// Returns the expected bin.
  __device__ float log_softmax(float (&logs)[bins]) const {
    float largest = -INFINITY;
    for (int bin = 0; bin < bins; bin += 4) {
      const Four four = Four::load(loss.distances, thread_index() * bins + bin);
      for (int i = 0; i < 4; ++i) largest = fmaxf(largest, logs[bin + i] = four[i]);
    }
    float sum = 0, moment = 0;
    for (int bin = 0; bin < bins; ++bin) {
      const float weight = expf(logs[bin] -= largest);
      sum += weight;
      moment += weight * bin;
    }
    for (float& value : logs) value -= logf(sum);
    return moment / sum;
  }

  /// The true distance lies between two bins, and each counts by how near it is.
  __device__ float nearness(const float* target, int bin) const {
    const float distance = fminf(fmaxf((target[1 + side] - centre()) / reach(), 0), longest);
    return fmaxf(1 - fabsf(distance - bin), 0);
  }

  /// In strides, with its slope by this edge's expected bin.
  __device__ Sloped overlap(const float* target) const {
    const float stride = fabsf(reach());
    Sloped own[4], wanted[4];
    for (int i = 0; i < 4; ++i) {
      own[i] = {loss.boxes[4 * int64_t{item} + i] / stride, i == side ? reach() / stride : 0};
      wanted[i] = target[1 + i] / stride;
    }
    return complete_iou(own, wanted);
  }

  const AnchorLoss& loss;
  int item, side, image, anchor;
};

__global__ void decode_boxes(const __grid_constant__ AnchorLoss loss) {
  const Edge edge(loss);
  await_earlier_kernels();
  if (!edge.exists()) return;
  float logs[bins];
  loss.boxes[thread_index()] = edge.centre() + edge.log_softmax(logs) * edge.reach();
  if (edge.side == 0) loss.claims[edge.item] = 0;
}

struct Fit {
  float overlap, score;
};

/// Not inlined, so that every caller gets the same bits.
__device__ __noinline__ Fit fit_of(const float* boxes, const float* logit, const float* target) {
  const float wanted[4] = {target[1], target[2], target[3], target[4]};
  const Four box = Four::load(boxes, 0);
  const float overlap = fminf(fmaxf(complete_iou(wanted, box.at), 0), 1);
  const float cube = overlap * overlap * overlap;
  return {overlap, cube * cube * sqrtf(1 / (1 + expf(-*logit)))};
}

__device__ inline Fit fit_of(const AnchorLoss& loss, int64_t item, const float* target) {
  return fit_of(loss.boxes + 4 * item,
                loss.class_logits + item * loss.classes + static_cast<int>(target[0]), target);
}

/// The block's target claims the `count` anchors that score best, and those that tie with them.
/// Returns whether any scored at all.
__device__ bool claim_best(const AnchorLoss& loss, int count, bool only_in_reach) {
  const float* target = loss.targets + 5 * int64_t{blockIdx.x};
  const Four edges = {{target[1], target[2], target[3], target[4]}};
  const int64_t first = blockIdx.x / loss.target_rows * int64_t{loss.anchors};
  const auto for_each_fit = [&](auto use) {
    for (int anchor = threadIdx.x; anchor < loss.anchors; anchor += threads) {
      const Four centre = Four::load(loss.centres, 4 * anchor);
      bool is_in_reach = edges[0] <= centre[0] && edges[1] <= centre[1] && edges[2] >= centre[2] &&
                         edges[3] >= centre[3];
      for (int side = 0; is_in_reach && side < 4; ++side)
        is_in_reach = (edges[side] - centre[side]) / loss.reach[4 * anchor + side] <= longest;
      if (is_in_reach || !only_in_reach) use(first + anchor, fit_of(loss, first + anchor, target));
    }
  };
  float best[ops::anchors_per_target + 1] = {};
  for_each_fit([&](int64_t, Fit fit) {
    for (int rank = 0; rank < ops::anchors_per_target; ++rank) {
      if (!(fit.score > best[rank])) continue;
      const float displaced = best[rank];
      best[rank] = fit.score;
      fit.score = displaced;
    }
  });
  float least = INFINITY;
  for (int rank = 0; rank < count; ++rank) {
    const auto own = static_cast<unsigned long long>(__float_as_uint(best[0])) << 32 | threadIdx.x;
    const auto winner = across_block(own, [](auto a, auto b) { return a < b ? b : a; });
    if (winner >> 32 == 0) break;
    least = __uint_as_float(winner >> 32);
    for (int i = 0; winner == own && i < ops::anchors_per_target; ++i) best[i] = best[i + 1];
  }
  if (least == INFINITY) return false;
  const unsigned row = blockIdx.x % loss.target_rows;
  for_each_fit([&](int64_t item, Fit fit) {
    const auto claim = static_cast<unsigned long long>(__float_as_uint(fit.overlap)) << 32 | ~row;
    if (fit.score >= least) atomicMax(&loss.claims[item], claim);
  });
  return true;
}

__global__ void claim_anchors(const __grid_constant__ AnchorLoss loss) {
  await_earlier_kernels();
  if (threadIdx.x < 2) loss.bests[2 * blockIdx.x + threadIdx.x] = 0;
  if (loss.targets[5 * int64_t{blockIdx.x}] < 0) return;
  if (!claim_best(loss, ops::anchors_per_target, true)) claim_best(loss, 1, false);
}

__global__ void note_best_anchors(const __grid_constant__ AnchorLoss loss) {
  const Edge edge(loss);
  await_earlier_kernels();
  if (!edge.exists() || edge.side != 0 || edge.owner() < 0) return;
  const Fit fit = fit_of(loss, edge.item, loss.targets + 5 * edge.owner());
  loss.scores[edge.item] = fit.score;
  // Floats that are not negative have the order of their bits.
  auto* bests = reinterpret_cast<unsigned*>(loss.bests) + 2 * edge.owner();
  atomicMax(bests, __float_as_uint(fit.overlap));
  atomicMax(bests + 1, __float_as_uint(fit.score));
}

struct SoftLabel {
  const float* target = nullptr;
  int label = -1;
  float weight = 0;
};

__device__ inline SoftLabel label_of(const AnchorLoss& loss, const Edge& edge) {
  const int owner = edge.owner();
  if (owner < 0) return {};
  const float scale = loss.bests[2 * owner] / (loss.bests[2 * owner + 1] + 1e-9F);
  const float* target = loss.targets + 5 * owner;
  return {target, static_cast<int>(target[0]), loss.scores[edge.item] * scale};
}

__global__ void anchor_losses(const __grid_constant__ AnchorLoss loss) {
  const Edge edge(loss);
  float box = 0, classes = 0, distribution = 0, total = 0;
  await_earlier_kernels();
  if (edge.exists()) {
    const SoftLabel own = label_of(loss, edge);
    // A box that is not a number gets no target, and still has to stop the run.
    box = 0 * loss.boxes[thread_index()];
    for (int label = edge.side; label < loss.classes; label += 4) {
      const float logit = loss.class_logits[int64_t{edge.item} * loss.classes + label];
      classes += fmaxf(logit, 0) - logit * (label == own.label ? own.weight : 0) +
                 log1pf(expf(-fabsf(logit)));
    }
    if (own.target) {
      float logs[bins];
      edge.log_softmax(logs);
      for (int bin = 0; bin < bins; ++bin)
        distribution -= logs[bin] * edge.nearness(own.target, bin);
      total = own.weight / 4;
      distribution *= total;
      box += (1 - edge.overlap(own.target).value) * total;
    }
  }
  const Four sums = {
      {block_sum(box), block_sum(classes), block_sum(distribution), block_sum(total)}};
  if (threadIdx.x == 0) sums.store(loss.partial, 4 * blockIdx.x);
}

__global__ void add_anchor_losses(const float* partial, int count, float* results) {
  Four sums = {};
  await_earlier_kernels();
  for (int at = threadIdx.x; at < count; at += threads) {
    const Four part = Four::load(partial, 4 * at);
    for (int i = 0; i < 4; ++i) sums.at[i] += part[i];
  }
  for (float& sum : sums.at) sum = block_sum(sum);
  sums.at[3] = fmaxf(sums[3], 1);
  for (int i = 0; i < 3; ++i) sums.at[i] /= sums[3];
  if (threadIdx.x == 0) sums.store(results, 0);
}

__global__ void anchor_losses_backward(const __grid_constant__ AnchorLoss loss, const float* outer,
                                       float* of_distances, float* of_classes) {
  const Edge edge(loss);
  await_earlier_kernels();
  if (!edge.exists()) return;
  const SoftLabel own = label_of(loss, edge);
  const float total = loss.sums[3];
  for (int label = edge.side; label < loss.classes; label += 4) {
    const int64_t at = int64_t{edge.item} * loss.classes + label;
    const float belief = 1 / (1 + expf(-loss.class_logits[at]));
    of_classes[at] = (belief - (label == own.label ? own.weight : 0)) * (outer[1] / total);
  }
  Four gradients[bins / 4] = {};
  if (own.target) {
    float logs[bins];
    const float expected = edge.log_softmax(logs);
    const float of_box = -edge.overlap(own.target).slope * outer[0] * own.weight / total;
    const float of_distribution = outer[2] * own.weight / (4 * total);
    for (int bin = 0; bin < bins; ++bin) {
      const float share = expf(logs[bin]);
      gradients[bin / 4].at[bin % 4] = of_box * share * (bin - expected) +
                                       of_distribution * (share - edge.nearness(own.target, bin));
    }
  }
  for (int i = 0; i < bins / 4; ++i)
    gradients[i].store(of_distances, thread_index() * bins + 4 * i);
}

static Grid over_edges(const AnchorLoss& loss) {
  return {blocks_for(int64_t{4} * loss.batch * loss.anchors)};
}

void launch_anchor_loss(const AnchorLoss& loss) {
  launch(decode_boxes, over_edges(loss), loss);
  launch(claim_anchors, {dim3(loss.batch * loss.target_rows)}, loss);
  launch(note_best_anchors, over_edges(loss), loss);
  launch(anchor_losses, over_edges(loss), loss);
  launch(add_anchor_losses, {1}, loss.partial, static_cast<int>(over_edges(loss).blocks.x),
         loss.sums);
}

void launch_anchor_loss_backward(const AnchorLoss& loss, const float* outer, float* of_distances,
                                 float* of_classes) {
  launch(anchor_losses_backward, over_edges(loss), loss, outer, of_distances, of_classes);
}

}  // namespace reprise::cuda
