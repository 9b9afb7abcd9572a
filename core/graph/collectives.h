#pragma once

#include <c10/util/intrusive_ptr.h>

namespace c10d {
class Backend;
class Store;
}  // namespace c10d

namespace reprise::graph {

/// NCCL among the GPUs of a run. The build picks one of two implementations.
c10::intrusive_ptr<c10d::Backend> gpu_collectives(const c10::intrusive_ptr<c10d::Store>& store,
                                                  int rank, int size);

}  // namespace reprise::graph
