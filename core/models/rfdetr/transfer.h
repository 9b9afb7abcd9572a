#pragma once

#include "models/detection/detector.h"

namespace reprise::models::rfdetr {

/// Makes the weights of an RF-DETR, or those of DINOv2-small, fit a network with positions for
/// `grid` by `grid` patches. What cannot be made to fit is left for the loader to name.
Transfer convert(data::TensorFile& weights, int64_t grid, const std::vector<std::string>& classes);

}  // namespace reprise::models::rfdetr
