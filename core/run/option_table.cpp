#include "run/options.h"

namespace reprise::run {

std::span<const Option> options() {
  using C = RunConfig;
  using Path = Option::Path;
  // clang-format off
  static const std::vector<Option> table = {
    {.key = "model", .field = &C::model, .section = "Run", .label = "Model",
     .help = "A name from `reprise models`."},
    {.key = "data", .field = &C::data, .section = "Run", .label = "Data",
     .help = "A text file, a file of tokens, or builtin:stories.", .path = Path::file},
    {.key = "out", .field = &C::out, .section = "Run", .label = "Run folder",
     .help = "A new or empty folder for the run.", .path = Path::folder},
    {.key = "steps", .field = &C::steps, .section = "Run", .label = "Steps",
     .help = "Optimizer updates in the whole run."},
    {.key = "batch", .field = &C::batch, .section = "Run", .label = "Batch",
     .help = "Samples in one micro-batch.", .least = 1, .most = 1 << 20},
    {.key = "seq_len", .field = &C::seq_len, .section = "Run", .label = "Sequence length",
     .help = "Tokens in one sample.", .least = 1, .most = 1 << 20},
    {.key = "lr", .field = &C::lr, .section = "Run", .label = "Learning rate",
     .help = "The peak of the schedule.", .most = 1e30},
    {.key = "cuda_graph", .field = &C::cuda_graph, .section = "Run", .label = "CUDA graph",
     .help = "on captures the whole step, network only forward and backward, off nothing.",
     .choices = {"on", "network", "off"}},

    {.key = "epochs", .field = &C::epochs, .section = "Data and weights", .label = "Epochs",
     .help = "Passes over the data, in place of steps.", .most = 1e6},
    {.key = "data_format", .field = &C::data_format, .section = "Data and weights",
     .label = "Data format",
     .help = "auto reads .bin, .tokens, .u16 and .u32 files as tokens and all others as text.",
     .choices = {"auto", "text", "uint16", "uint32"}},
    {.key = "weights", .field = &C::weights, .section = "Data and weights", .label = "Weights",
     .help = "A safetensors file or a run folder to start from.", .path = Path::file},
    {.key = "freeze", .field = &C::freeze, .section = "Data and weights", .label = "Freeze",
     .help = "Modules that are not trained, separated by commas."},
    {.key = "seed", .field = &C::seed, .section = "Data and weights", .label = "Seed",
     .help = "Decides the first weights, the order of the data and dropout.", .most = 9e15},

    {.key = "optimizer", .field = &C::optimizer, .section = "Optimizer", .label = "Optimizer",
     .help = "AdamW, or SGD with momentum.", .choices = {"adamw", "sgd", "nesterov"}},
    {.key = "momentum", .field = &C::momentum, .section = "Optimizer", .label = "Momentum",
     .help = "SGD's momentum, or AdamW's first beta.", .most = 0.99999},
    {.key = "beta2", .field = &C::beta2, .section = "Optimizer", .label = "Second beta",
     .help = "AdamW's second beta.", .most = 0.99999},
    {.key = "weight_decay", .field = &C::weight_decay, .section = "Optimizer",
     .label = "Weight decay", .help = "Decoupled in AdamW, added to the gradient in SGD."},
    {.key = "clip", .field = &C::clip, .section = "Optimizer", .label = "Gradient clip",
     .help = "The largest global gradient norm; 0 does not clip."},
    {.key = "accumulate", .field = &C::accumulate, .section = "Optimizer", .label = "Accumulate",
     .help = "Micro-batches in one step.", .least = 1, .most = 4096},
    {.key = "ema", .field = &C::ema, .section = "Optimizer", .label = "EMA decay",
     .help = "Keeps a moving average of the weights and validates it; 0 keeps none.",
     .most = 0.999999},

    {.key = "schedule", .field = &C::schedule, .section = "Schedule", .label = "Decay shape",
     .help = "How the learning rate falls at the end of the run.",
     .choices = {"linear", "cosine", "sqrt", "constant"}},
    {.key = "warmup_steps", .field = &C::warmup_steps, .section = "Schedule",
     .label = "Warm-up steps", .help = "Steps over which the learning rate rises to its peak."},
    {.key = "warmup_momentum", .field = &C::warmup_momentum, .section = "Schedule",
     .label = "Warm-up momentum",
     .help = "The momentum at the start of the warm-up; 0 keeps it constant.", .most = 0.99999},
    {.key = "decay_share", .field = &C::decay_share, .section = "Schedule", .label = "Decay share",
     .help = "The share of the steps over which the learning rate falls.", .most = 1},
    {.key = "lr_floor", .field = &C::lr_floor, .section = "Schedule", .label = "Floor",
     .help = "The share of the peak that the learning rate falls to.", .most = 1},

    {.key = "device", .field = &C::device, .section = "Device and graphs", .label = "Device",
     .help = "auto, cpu, cuda or cuda:N. auto takes an NVIDIA GPU if there is one."},
    {.key = "precision", .field = &C::precision, .section = "Device and graphs",
     .label = "Precision", .help = "auto is bf16 on a GPU that has it, else fp16, and fp32 on a CPU.",
     .choices = {"auto", "fp32", "bf16", "fp16"}},
    {.key = "deterministic", .field = &C::deterministic, .section = "Device and graphs",
     .label = "Deterministic", .help = "Only operators that give the same bits every time."},
    {.key = "graph_warmup", .field = &C::graph_warmup, .section = "Device and graphs",
     .label = "Calls before capture", .help = "How often a shape runs eagerly before its capture.",
     .least = 1},
    {.key = "graph_shapes", .field = &C::graph_shapes, .section = "Device and graphs",
     .label = "Most captured shapes", .help = "For each function; further shapes run eagerly.",
     .least = 1, .most = 256},
    {.key = "record", .field = &C::record, .section = "Device and graphs", .label = "Record steps",
     .help = "FIRST:LAST records the timeline of those steps, counted from 1."},

    {.key = "eval_every", .field = &C::eval_every, .section = "Validation and saving",
     .label = "Validate every",
     .help = "Steps between validations; 0 takes a tenth of the run, at least 100."},
    {.key = "eval_batches", .field = &C::eval_batches, .section = "Validation and saving",
     .label = "Validation batches", .help = "The most batches in one validation.", .least = 1},
    {.key = "sample_tokens", .field = &C::sample_tokens, .section = "Validation and saving",
     .label = "Sample length", .help = "Tokens generated at each validation.", .most = 4096},
    {.key = "save_every", .field = &C::save_every, .section = "Validation and saving",
     .label = "Save every",
     .help = "Steps between checkpoints; 0 saves at each validation and every ten minutes."},
  };
  // clang-format on
  return table;
}

}  // namespace reprise::run
