#include "trace/findings.h"

#include <array>

namespace reprise::trace {
namespace {

struct CauseWords {
  std::string_view name;
  std::string_view fix;
};

constexpr auto cause_words = std::to_array<CauseWords>({
    {"launches",
     "Replay the step as a CUDA graph, with torch.cuda.graph or "
     "torch.compile(mode=\"reduce-overhead\"), or use a larger batch."},
    {"between_replays",
     "Move what runs around the graph into it, and do logging and bookkeeping less often."},
    {"between_kernels", "Fuse small kernels, with torch.compile and fused optimizers."},
    {"held_back",
     "Look for a stream that waits for an event, for work that the trace lacks, or for another "
     "process on the same GPU."},
    {"data_loader",
     "Raise the DataLoader's num_workers, set persistent_workers=True, or decode and augment "
     "ahead of time or on the GPU."},
    {"sync",
     "Keep the value on the GPU and read it every few steps; replace .item(), .cpu(), nonzero() "
     "and boolean indexing by masks or torch.where."},
    {"pageable_copy",
     "Set pin_memory=True on the DataLoader and copy with .to(device, non_blocking=True); make "
     "constants once, on the GPU."},
    {"allocation",
     "Keep shapes fixed, do not call empty_cache() in the loop, and try "
     "PYTORCH_ALLOC_CONF=expandable_segments:True."},
    {"communication",
     "Overlap it with computation: tune DDP's bucket_cap_mb, use no_sync() while accumulating, "
     "send bf16, or prefetch in FSDP."},
    {"slow_rank",
     "Give every rank the same amount of work, and compare its trace with another rank's by "
     "reprise trace diff."},
});

}  // namespace

std::string_view to_string(Cause cause) { return cause_words[static_cast<size_t>(cause)].name; }

std::string_view usual_fix(Cause cause) { return cause_words[static_cast<size_t>(cause)].fix; }

std::string headline(const Finding& finding) {
  return finding.source.empty() ? finding.title : finding.title + ", in " + finding.source;
}

}  // namespace reprise::trace
