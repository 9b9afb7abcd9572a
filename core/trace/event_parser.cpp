#include "trace/event_parser.h"

#include <simdjson.h>

#include <charconv>

#include "base/text.h"
#include "trace/json_text.h"

namespace reprise::trace {
namespace {

namespace json = simdjson::ondemand;

/// The members of one event, as they stand in the file.
struct EventFields {
  std::string_view type, name, category, pid, tid, time, duration, id, args;
  std::string_view module, phase, named;
  uint64_t correlation = 0;
  uint64_t graph_id = 0;
  uint64_t graph_node = 0;
};

std::string_view token_of(json::value& value) {
  std::string_view token = value.raw_json_token();
  while (!token.empty() && token.back() <= ' ' && token.back() >= 0) token.remove_suffix(1);
  return token;
}

std::string_view text_of(json::value& value) {
  const std::string_view token = token_of(value);
  if (!token.starts_with('"')) return token == "null" ? "" : token;
  if (token.contains('\\')) return value.get_string();
  return token.substr(1, token.size() - 2);
}

uint64_t id_of(std::string_view text) {
  uint64_t id = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), id);
  return error == std::errc() && end == text.end() ? id : std::hash<std::string_view>()(text) | 1;
}

/// The parser skips values without looking at them, and would pass over `inf` or a missing one.
void require_value(std::string_view token) {
  const size_t sign = token.starts_with('-');
  const char first = token.size() > sign ? token[sign] : ' ';
  const bool valid = (first >= '0' && first <= '9') || first == '"' || first == '[' ||
                     first == '{' || first == 't' || first == 'f' || token.starts_with("null");
  if (!valid) throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
}

// These two refer to each field where it lies; copies would add 8 % to the time of a load.
void read_args(json::document& document, json::value& args, EventFields& event) {
  const char* begin = args.raw_json_token().data();
  if (*begin != '{') return;
  for (auto member : args.get_object()) {
    json::field&& field = std::move(member);
    const json::raw_json_string key = field.key();
    json::value& value = field.value();
    require_value(value.raw_json_token());
    if (key == "correlation") {
      event.correlation = id_of(text_of(value));
    } else if (key == "graph id") {
      event.graph_id = id_of(text_of(value));
    } else if (key == "graph node id") {
      event.graph_node = id_of(text_of(value));
    } else if (key == "module_fqn") {
      event.module = text_of(value);
    } else if (key == "autograd_phase") {
      event.phase = text_of(value);
    } else if (key == "name" || key == "labels") {
      event.named = text_of(value);
    }
  }
  const std::string_view text(begin, static_cast<const char*>(document.current_location()));
  event.args = text.substr(0, text.rfind('}') + 1);
}

EventFields read_fields(json::document& document, json::object object) {
  EventFields event;
  for (auto member : object) {
    json::field&& field = std::move(member);
    const json::raw_json_string key = field.key();
    json::value& value = field.value();
    require_value(value.raw_json_token());
    if (key == "ph") {
      event.type = text_of(value);
    } else if (key == "cat") {
      event.category = text_of(value);
    } else if (key == "name") {
      event.name = text_of(value);
    } else if (key == "pid") {
      event.pid = text_of(value);
    } else if (key == "tid") {
      event.tid = text_of(value);
    } else if (key == "ts") {
      event.time = token_of(value);
    } else if (key == "dur") {
      event.duration = token_of(value);
    } else if (key == "id") {
      event.id = text_of(value);
    } else if (key == "args") {
      read_args(document, value, event);
    }
  }
  return event;
}

class BatchFiller {
 public:
  /// Throws simdjson_error, and then has added only some of the events.
  void add_array(std::string& array) {
    thread_local json::parser parser;
    array.reserve(array.size() + simdjson::SIMDJSON_PADDING);
    json::document document = parser.iterate(array.data(), array.size(), array.capacity());
    for (json::value element : document.get_array()) {
      require_value(element.raw_json_token());
      if (element.raw_json_token().starts_with('{')) {
        add(read_fields(document, element.get_object()));
      } else {
        ++batch.skipped;
      }
    }
    // A stray bracket would otherwise hide the events after it.
    if (document.current_location().error() == simdjson::SUCCESS) {
      throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
    }
  }

  Batch batch;

 private:
  void add(const EventFields& event) {
    const char type = event.type.size() == 1 ? event.type[0] : '?';
    const std::optional<Nanos> time = parse_microseconds(event.time);
    if (type == 'M') {
      add_name(event);
    } else if (!std::string_view("XBEiIsf").contains(type)) {
      ++(event.type.empty() ? batch.skipped : batch.ignored);
    } else if (!time) {
      ++batch.skipped;
    } else if (type == 's' || type == 'f') {
      const bool to_backward = event.category == "fwdbwd" || event.category == "forward_backward";
      batch.flows.push_back({id_of(event.id), *time, thread_of(event), type == 's', to_backward});
    } else {
      add_slice(event, type, *time);
    }
  }

  void add_name(const EventFields& event) {
    const auto add_as = [&](ThreadName::Of of) {
      batch.names.push_back({thread_of(event), of, batch.strings.add(trimmed(event.named))});
    };
    if (event.name == "thread_name") add_as(ThreadName::Of::thread);
    if (event.name == "process_name") add_as(ThreadName::Of::process);
    if (event.name == "process_labels") add_as(ThreadName::Of::process_label);
  }

  void add_slice(const EventFields& event, char type, Nanos start) {
    const std::optional<Nanos> duration = type == 'X' ? parse_microseconds(event.duration) : 0;
    if (!duration || *duration < 0) {
      ++batch.skipped;
      return;
    }
    RawSlice slice{.start = start, .end = start + *duration, .correlation = event.correlation};
    slice.graph_node = event.graph_node >> 32 != 0 || event.graph_node == 0
                           ? event.graph_node
                           : event.graph_id << 32 | event.graph_node;
    if (event.args.size() > 2) slice.args = batch.args.add(event.args);
    slice.thread = thread_of(event);
    slice.name = batch.strings.add(event.name);
    slice.category = batch.strings.add(event.category);
    if (!event.module.empty()) slice.module = batch.strings.add(event.module);
    if (!event.phase.empty()) slice.phase = phase_named(event.phase);
    slice.kind = kind_of(slice.category);
    if (type == 'i' || type == 'I') slice.kind = Kind::instant;
    if (type == 'B') slice.part = RawSlice::Part::begin;
    if (type == 'E') slice.part = RawSlice::Part::end;
    if (type != 'X' && is_gpu_work(slice.kind)) slice.kind = Kind::other;
    if (slice.kind == Kind::kernel && is_communication_kernel(event.name)) {
      slice.kind = Kind::communication;
    }
    batch.slices.push_back(slice);
  }

  ThreadKey thread_of(const EventFields& event) {
    if (event.pid != batch.strings[latest_.pid]) latest_.pid = batch.strings.add(event.pid);
    if (event.tid != batch.strings[latest_.tid]) latest_.tid = batch.strings.add(event.tid);
    return latest_;
  }

  Kind kind_of(StringId category) {
    const auto [entry, is_new] = kinds_.try_emplace(category);
    if (is_new) entry->second = kind_of_category(batch.strings[category]);
    return entry->second;
  }

  ThreadKey latest_;
  std::unordered_map<StringId, Kind> kinds_;
};

void wrap_in_array(std::string& events) {
  events.erase(events.find_last_not_of(" \t\r\n,") + 1);
  events.insert(0, 1, '[');
  events += ']';
}

bool is_valid_json(const std::string& text) {
  thread_local simdjson::dom::parser parser;
  return parser.parse(text).error() == simdjson::SUCCESS;
}

Batch parse_one_by_one(std::string_view events) {
  BatchFiller filler;
  for (size_t first = 0; first < events.size();) {
    const size_t next = next_event_start(events, first);
    std::string event(events.substr(first, next - first));
    first = next;
    wrap_in_array(event);
    if (!is_valid_json(event)) {
      event = mend_json(event);
      const bool mended = is_valid_json(event);
      ++(mended ? filler.batch.repaired : filler.batch.skipped);
      if (!mended) continue;
    }
    filler.add_array(event);
  }
  return std::move(filler.batch);
}

}  // namespace

Batch parse_events(std::string& events) {
  wrap_in_array(events);
  BatchFiller filler;
  try {
    filler.add_array(events);
  } catch (const simdjson::simdjson_error&) {
    filler.batch = parse_one_by_one(std::string_view(events).substr(1, events.size() - 2));
  }
  filler.batch.args.seal();
  return std::move(filler.batch);
}

}  // namespace reprise::trace
