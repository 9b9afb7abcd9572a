#include "data/parallel.h"

#include <ATen/Parallel.h>

#include <atomic>
#include <mutex>

namespace reprise::data {

void for_each_in_parallel(int64_t count, const std::function<void(int64_t)>& work,
                          std::string_view what, const run::OnProgress& progress) {
  std::atomic<int64_t> next = 0;
  std::mutex telling;
  at::parallel_for(0, std::min<int64_t>(count, at::get_num_threads()), 1, [&](int64_t, int64_t) {
    try {
      for (int64_t index = next++; index < count; index = next++) {
        work(index);
        const std::lock_guard lock(telling);
        if (progress) progress(what, static_cast<double>(index) / static_cast<double>(count));
      }
    } catch (...) {
      next = count;
      throw;
    }
  });
}

}  // namespace reprise::data
