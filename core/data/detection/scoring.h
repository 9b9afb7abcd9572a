#pragma once

#include "run/detection.h"

namespace reprise::data {

/// Goes through boxes from the surest down and keeps up to 300 that overlap no kept box of their
/// class by more than `overlap`.
std::vector<run::Box> suppress_overlaps(const std::vector<run::Box>& candidates, double overlap);

/// COCO's "map50" and "map50_95", and the latter for each class with boxes as "map50_95/NAME".
std::map<std::string, double> average_precisions(const std::vector<run::Picture>& pictures,
                                                 const std::vector<std::string>& classes);

/// The objects that are missed plus the boxes that are wrong, at a confidence of 0.25.
int64_t count_mistakes(const run::Picture& picture);

}  // namespace reprise::data
