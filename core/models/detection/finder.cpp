#include "models/detection/finder.h"

#include <ATen/ops/zeros.h>

#include "data/detection/scoring.h"
#include "data/parallel.h"
#include "ops/compose.h"
#include "ops/optimizer.h"

namespace reprise::models {
namespace {

constexpr int64_t most_candidates = 30'000;

/// On the host, for a batch. An index counts places, and within a place classes.
struct Candidates {
  at::Tensor boxes, scores, indices;
  int64_t classes = 0;

  std::vector<run::Box> of(int64_t image, float scale_x, float scale_y, double confidence) const {
    const auto edges = boxes.accessor<float, 3>()[image];
    const auto score = scores.accessor<float, 2>()[image];
    const auto index = indices.accessor<int64_t, 2>()[image];
    std::vector<run::Box> found;
    for (int64_t rank = 0; rank < score.size(0) && score[rank] > confidence; ++rank) {
      const auto edge = [&](int side) {
        return std::clamp(edges[index[rank] / classes][side] / (side % 2 == 0 ? scale_x : scale_y),
                          0.0F, 1.0F);
      };
      const run::Box box{static_cast<int32_t>(index[rank] % classes),
                         edge(0),
                         edge(1),
                         edge(2),
                         edge(3),
                         score[rank]};
      if (box.right > box.left && box.bottom > box.top) found.push_back(box);
    }
    return found;
  }
};

}  // namespace

void find_boxes(Detector& detector, const data::ImageStore& store, std::span<run::Picture> pictures,
                const FindOptions& options, const Repeat& repeat) {
  const graph::Function best_candidates = [&detector](const Tree& inputs) {
    const Tree all = detector.predict(
        ops::compose(inputs[0].tensor(), inputs[1].tensor(), detector.precision()));
    const at::Tensor scores = all["scores"].tensor().flatten(1);
    const auto [best, indices] = scores.topk(std::min(most_candidates, scores.size(1)));
    return Tree::list({all["boxes"], best, indices, Tree::value(all["scores"].tensor().size(2))});
  };
  const Habits habits = detector.habits();
  const bool is_stretched = habits.fit == data::Fit::stretch;
  const double overlap = habits.repeats_objects ? options.overlap : HUGE_VAL;
  const int64_t count = std::ssize(pictures);
  const int64_t batch = std::min(options.batch, count);
  const auto side = static_cast<float>(store.pixels().size(1));
  for (int64_t done = 0; done < count; done += batch) {
    // The last batch reaches back, so that all have one shape.
    const int64_t first = std::min(done, count - batch);
    const at::Tensor plans = at::zeros({batch, ops::floats_in<ops::Composition>});
    for (int64_t row = 0; row < batch; ++row) {
      const auto [width, height] = store.extent(first + row);
      ops::structs_in<ops::Composition>(plans)[row] = {
          .tiles = {{static_cast<float>(row), 0, 0, static_cast<float>(width),
                     static_cast<float>(height)}},
          .step_x = 1,
          .step_y = 1};
    }
    const Tree best = repeat("validation", best_candidates,
                             Tree::list({store.pixels().narrow(0, first, batch), plans}));
    const Candidates candidates{best[0].tensor().cpu(), best[1].tensor().cpu(),
                                best[2].tensor().cpu(), std::get<int64_t>(best[3].leaf())};
    data::for_each_in_parallel(batch, [&](int64_t row) {
      run::Picture& picture = pictures[first + row];
      const float scale = side / static_cast<float>(std::max(picture.width, picture.height));
      picture.found = data::suppress_overlaps(
          candidates.of(row, is_stretched ? side : scale * picture.width,
                        is_stretched ? side : scale * picture.height, options.confidence),
          overlap);
    });
  }
}

}  // namespace reprise::models
