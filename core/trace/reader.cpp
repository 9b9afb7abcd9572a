#include "trace/reader.h"

#include <sys/mman.h>

#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "base/files.h"
#include "base/text.h"
#include "trace/assembler.h"
#include "trace/chunker.h"
#include "trace/event_parser.h"

namespace reprise::trace {
namespace fs = std::filesystem;
namespace {

/// Told how many bytes of the file have been read.
using OnConsumed = std::function<void(size_t)>;

/// Threads take turns to cut a piece off, parse side by side, and hand in the results in order.
class ParallelParse {
 public:
  ParallelParse(std::string_view file, Assembler& assembler, const ReadOptions& options,
                OnConsumed on_consumed)
      : chunker_(file),
        assembler_(assembler),
        options_(options),
        on_consumed_(std::move(on_consumed)) {}

  void run() {
    const unsigned cores = std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
    std::vector<std::future<void>> workers(options_.threads > 0 ? options_.threads : cores);
    for (auto& worker : workers) worker = std::async(std::launch::async, [this] { work(); });
    for (auto& worker : workers) worker.get();
    Batch last;
    last.skipped = chunker_.lost_last_event();
    last.repaired = chunker_.mended_last_event();
    assembler_.add(std::move(last));
    assembler_.end_source(chunker_.source());
  }

 private:
  void work() {
    try {
      std::string events;
      while (const std::optional<size_t> number = cut(events)) {
        hand_in(*number, parse_events(events));
      }
    } catch (...) {
      failed_ = true;
      throw;
    }
  }

  std::optional<size_t> cut(std::string& events) {
    const std::lock_guard lock(cutting_);
    if (options_.stop.stop_requested()) throw Cancelled();
    if (failed_ || !chunker_.next(events)) return std::nullopt;
    on_consumed_(chunker_.consumed());
    return cut_count_++;
  }

  void hand_in(size_t number, Batch batch) {
    const std::lock_guard lock(assembling_);
    early_.emplace(number, std::move(batch));
    while (auto due = early_.extract(assembled_count_)) {
      assembler_.add(std::move(due.mapped()));
      ++assembled_count_;
    }
  }

  Chunker chunker_;
  Assembler& assembler_;
  const ReadOptions& options_;
  OnConsumed on_consumed_;
  std::atomic<bool> failed_ = false;
  std::mutex cutting_, assembling_;
  size_t cut_count_ = 0;
  size_t assembled_count_ = 0;
  std::map<size_t, Batch> early_;
};

std::vector<fs::path> trace_files(const fs::path& path) {
  if (!fs::is_directory(path)) return {path};
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(path)) {
    if (has_trace_name(file) && !file.filename().string().starts_with('.')) files.push_back(file);
  }
  if (files.empty()) throw InputError("{}: holds no .json or .json.gz file", path.string());
  std::ranges::sort(files);
  return files;
}

template <typename Work>
auto naming(const fs::path& path, Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  } catch (const std::bad_alloc&) {
    throw Error("{}: there is not enough memory to open it", path.string());
  }
}

}  // namespace

const std::string_view profiler_snippet = R"(from torch.profiler import profile, schedule

with profile(schedule=schedule(wait=1, warmup=2, active=3, repeat=1), with_stack=True,
             on_trace_ready=lambda p: p.export_chrome_trace("trace.json.gz")) as profiler:
    for batch in loader:
        train_step(batch)
        profiler.step()
)";

bool has_trace_name(const fs::path& path) {
  const std::string name = lowercase(path.filename().string());
  return name.ends_with(".json") || name.ends_with(".json.gz");
}

Trace read_trace(const fs::path& path, const ReadOptions& options) {
  const std::vector<fs::path> files = trace_files(path);
  Assembler assembler;
  for (size_t index = 0; index < files.size(); ++index) {
    const MappedFile file(files[index]);
    const std::string_view bytes = file.bytes();
    size_t released = 0;
    const auto on_consumed = [&](size_t count) {
      // Pages that are done with would count as this program's memory.
      const size_t done = count & ~size_t{(8 << 20) - 1};
      if (done > released) {
        ::madvise(const_cast<char*>(bytes.data()) + released, done - released, MADV_DONTNEED);
        released = done;
      }
      const double share = static_cast<double>(count) / static_cast<double>(bytes.size());
      if (options.progress) options.progress((index + share) / static_cast<double>(files.size()));
    };
    naming(files[index], [&] { ParallelParse(bytes, assembler, options, on_consumed).run(); });
  }
  return naming(path, [&] { return assembler.finish(); });
}

Trace parse_trace(std::string_view bytes, const ReadOptions& options) {
  Assembler assembler;
  ParallelParse(bytes, assembler, options, [](size_t) {}).run();
  return assembler.finish();
}

}  // namespace reprise::trace
