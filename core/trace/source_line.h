#pragma once

#include <string>

#include "trace/trace.h"

namespace reprise::trace {

/// The innermost Python frame around a host slice that is not PyTorch's own, or `no_slice`.
SliceId users_frame(const Trace& trace, SliceId slice);

/// "train.py(41): step" for a host slice or the launch of GPU work; empty if none was recorded.
std::string source_line(const Trace& trace, SliceId slice);

}  // namespace reprise::trace
