#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "run/command.h"
#include "run/event.h"
#include "run/options.h"

namespace reprise::run {

/// `compare` and `check` do that one thing at step 0 and end.
enum class Task { train, resume, compare, check };

struct ModelInfo {
  std::string name;
  int64_t parameters = 0;
  bool detects = false;
};

/// An exported model, and how the data of a run would feed it.
struct ModelSummary {
  struct Input {
    std::string name;
    std::string type;    ///< "float32[any, 3, 224, 224]"
    std::string source;  ///< Empty while nothing feeds it.
  };

  int64_t parameters = 0;
  std::vector<Input> inputs;
  std::string loss;
  std::string data;
  unsigned kind = Option::exported;  ///< Bits of Option::Models.
  Settings fixed;                    ///< What the file leaves no choice in.
  std::vector<std::string> notes;
  std::string problem;  ///< Why the data does not fit.
};

/// One line of `reprise doctor`.
struct Finding {
  enum class Level { ok, note, problem };
  std::string subject;
  Level level = Level::ok;
  std::string found;
  std::string advice;
};

/// A job's side of its Session.
class Channel {
 public:
  virtual ~Channel() = default;
  /// May be called from any thread.
  virtual void emit_event(const Event& event) = 0;
  /// The next command; with `wait`, blocks until there is one.
  virtual std::optional<Command> next_command(bool wait) = 0;
};

/// A run whose input is checked and which has written nothing yet. It is made, run and destroyed on
/// one thread.
class Job {
 public:
  virtual ~Job() = default;
  /// With every choice made that the user left open.
  virtual const RunConfig& config() const = 0;
  /// Emits all events but the last, which it returns.
  virtual EndEvent run(Channel& channel, const std::filesystem::path& folder) = 0;
};

/// All that needs LibTorch. Calls may come from any thread, and throw InputError on bad input.
class Engine {
 public:
  virtual ~Engine() = default;
  virtual std::vector<ModelInfo> models() = 0;
  virtual Settings model_defaults(const std::string& model, bool from_weights) = 0;
  virtual std::vector<Finding> examine() = 0;
  virtual std::unique_ptr<Job> prepare(Task task, const RunConfig& config,
                                       const OnProgress& progress) = 0;

  /// Trains as one of the ranks after the first, which tells it all. Throws Error if the run fails.
  virtual void follow_first_rank() = 0;

  virtual ModelSummary describe_model(const RunConfig& config) = 0;
  virtual DatasetSummary describe_data(const std::string& data, const OnProgress& progress) = 0;
  virtual Detections detect(const DetectRequest& request, const OnProgress& progress) = 0;
  /// Writes a detector as a file that LibreYOLO loads, and returns its image size; or an exported
  /// model's state dict as safetensors, and returns 0.
  virtual int64_t export_weights(const std::string& weights, const std::string& file) = 0;
};

/// The engine in libreprise_engine.so. The library is loaded by the first call to it, which takes
/// about a second, and throws Error if that fails; so keep those calls off the window's thread.
std::shared_ptr<Engine> installed_engine();

}  // namespace reprise::run
