#include "data/detection/scoring.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace reprise::data {
namespace {

constexpr size_t threshold_count = 10;

double overlap_of(const run::Box& found, const run::Box& other) {
  const double width = std::min(found.right, other.right) - std::max(found.left, other.left);
  const double height = std::min(found.bottom, other.bottom) - std::max(found.top, other.top);
  if (width <= 0 || height <= 0) return 0;
  const double shared = width * height;
  return shared / (other.crowd ? found.area() : found.area() + other.area() - shared);
}

enum class Match : uint8_t { wrong, right, ignored };

struct Judged {
  run::Box box;
  std::array<Match, threshold_count> matches{};  ///< At overlaps of 0.5, 0.55, ... 0.95.
};

/// As COCO does: the surest 100 of a class each take the free object that they overlap most.
std::vector<Judged> judge(const run::Picture& picture) {
  std::vector<Judged> judged;
  std::map<int32_t, int> seen;
  std::vector<std::array<bool, threshold_count>> taken(picture.truth.size());
  std::vector<double> overlaps(picture.truth.size());
  for (const run::Box& box : picture.found) {
    if (++seen[box.label] > 100) continue;
    std::ranges::transform(picture.truth, overlaps.begin(), [&](const run::Box& object) {
      return object.label == box.label ? overlap_of(box, object) : 0;
    });
    Judged& result = judged.emplace_back(Judged{box});
    for (size_t level = 0; level < threshold_count; ++level) {
      const double least = 0.5 + 0.05 * static_cast<double>(level);
      size_t best = overlaps.size();
      for (size_t object = 0; object < overlaps.size(); ++object) {
        if (overlaps[object] < least || taken[object][level]) continue;
        if (picture.truth[object].crowd) {
          result.matches[level] = Match::ignored;
        } else if (best == overlaps.size() || overlaps[object] >= overlaps[best]) {
          best = object;
        }
      }
      if (best == overlaps.size()) continue;
      taken[best][level] = true;
      result.matches[level] = Match::right;
    }
  }
  return judged;
}

/// The mean, over 101 recalls, of the best precision at that recall or a higher one.
double average_precision(const std::vector<Judged>& ranked, size_t level, int64_t objects) {
  std::vector<double> precisions;
  double counted = 0;
  for (const Judged& judged : ranked) {
    counted += judged.matches[level] != Match::ignored;
    if (judged.matches[level] == Match::right)
      precisions.push_back(static_cast<double>(precisions.size() + 1) / counted);
  }
  std::partial_sum(precisions.rbegin(), precisions.rend(), precisions.rbegin(),
                   [](double a, double b) { return std::max(a, b); });
  double sum = 0;
  size_t found = 0;
  for (int step = 0; step <= 100; ++step) {
    while (found < precisions.size() &&
           static_cast<double>(found + 1) / static_cast<double>(objects) < step * 0.01)
      ++found;
    if (found < precisions.size()) sum += precisions[found];
  }
  return sum / 101;
}

}  // namespace

std::vector<run::Box> suppress_overlaps(const std::vector<run::Box>& candidates, double overlap) {
  std::vector<run::Box> kept;
  for (const run::Box& box : candidates) {
    const auto hides = [&](const run::Box& surer) {
      return surer.label == box.label && overlap_of(box, surer) > overlap;
    };
    if (std::ranges::none_of(kept, hides)) kept.push_back(box);
    if (kept.size() == 300) break;
  }
  return kept;
}

std::map<std::string, double> average_precisions(const std::vector<run::Picture>& pictures,
                                                 const std::vector<std::string>& classes) {
  std::vector<std::vector<Judged>> by_class(classes.size());
  std::vector<int64_t> objects(classes.size());
  for (const run::Picture& picture : pictures) {
    for (const run::Box& box : picture.truth) objects[box.label] += !box.crowd;
    for (const Judged& judged : judge(picture)) by_class[judged.box.label].push_back(judged);
  }
  std::map<std::string, double> metrics = {{"map50", 0}, {"map50_95", 0}};
  const auto present = static_cast<double>(std::ranges::count_if(objects, std::identity()));
  for (size_t label = 0; label < classes.size(); ++label) {
    if (objects[label] == 0) continue;
    std::ranges::stable_sort(by_class[label], std::greater(),
                             [](const Judged& judged) { return judged.box.score; });
    double mean = 0;
    for (size_t level = 0; level < threshold_count; ++level) {
      const double precision = average_precision(by_class[label], level, objects[label]);
      mean += precision / threshold_count;
      if (level == 0) metrics["map50"] += precision / present;
    }
    metrics["map50_95"] += mean / present;
    metrics["map50_95/" + classes[label]] = mean;
  }
  return metrics;
}

int64_t count_mistakes(const run::Picture& picture) {
  int64_t mistakes = std::ranges::count(picture.truth, false, &run::Box::crowd);
  for (const Judged& judged : judge(picture)) {
    if (judged.box.score < 0.25) break;
    mistakes += (judged.matches[0] == Match::wrong) - (judged.matches[0] == Match::right);
  }
  return mistakes;
}

}  // namespace reprise::data
