#pragma once

#include <map>
#include <vector>

#include "trace/batch.h"

namespace reprise::trace {

/// Turns the batches of one or more files into a Trace. Throws InputError past its limits.
class Assembler {
 public:
  /// Batches come in the order of their file.
  void add(Batch batch);
  /// Ends the file that the batches so far came from.
  void end_source(Source source);
  Trace finish();

 private:
  /// Scopes that are drawn beside a stream get a lane of their own.
  enum class Role : uint8_t { host, gpu_scopes, gpu_work };

  struct File {
    Source source;
    std::map<std::pair<ThreadKey, Role>, std::vector<RawSlice>> lanes;
    std::vector<FlowEnd> flows;
    bool has_correlations = false;
    std::vector<ThreadName> names;
    std::map<ThreadKey, std::vector<LaneId>> placed;
  };
  /// The slices that carry a correlation, with it.
  using Correlated = std::vector<std::pair<uint64_t, SliceId>>;

  // assembler.cpp
  void pair_begins_with_ends(File& file);
  void drop_unstamped_work(File& file);
  void place_file(File& file);
  Lane describe_lane(const File& file, ThreadKey thread, Role role) const;
  void place_lane(Lane lane, const std::vector<RawSlice>& slices, Nanos base_time);
  ModuleId module_named(std::string_view path);
  void index_longest();
  void write_notes();

  // ranks.cpp
  void split_joined_ranks();
  void settle_ranks();

  // links.cpp
  void link_by_correlation();
  SliceId slice_at(const File& file, const FlowEnd& end) const;
  std::vector<std::pair<SliceId, SliceId>> arrows(const File& file, bool to_backward) const;
  void link_by_flows(const File& file);
  void index_gpu_work();
  void find_steps();

  // labels.cpp
  void infer_labels(const File& file, SliceIds slices);
  void label_by_repeat(const Lane& stream);
  void label_from_scopes(SliceIds slices, const std::vector<bool>& fixed);

  Trace trace_;
  Interner strings_;
  ArgStore args_;
  std::vector<File> files_{1};
  std::unordered_map<std::string, ModuleId> module_ids_{{"", no_module}};
  Correlated calls_, work_;
  size_t slice_count_ = 0;
  bool has_graph_nodes_ = false;
};

}  // namespace reprise::trace
