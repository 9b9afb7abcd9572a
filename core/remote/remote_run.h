#pragma once

#include <stop_token>

#include "remote/address.h"
#include "run/engine.h"
#include "run/run_link.h"

/// Runs and files on other machines. A link returns at once, and connects again by itself; one that
/// never gets to its run has a failed EndEvent alone. Destroying it leaves the run going.
/// StartEvent::folder is an Address.
namespace reprise::remote {

/// `task` is train or resume. Paths in `settings` are the host's, except that a .pt2 file of this
/// machine is sent along.
std::unique_ptr<run::RunLink> start_run(const Host& host, run::Task task, run::Settings settings);
std::unique_ptr<run::RunLink> attach_run(const Host& host, const std::string& folder);

/// The run's whole address, if `path` holds one. Waits for the host, and throws Error.
std::optional<Address> find_run(const Host& host, const std::string& path,
                                const std::stop_token& stop);

/// Copies a trace, or a folder of ranks, into `folder` and returns the copy. Throws Error.
std::filesystem::path fetch_trace(const Host& host, const std::string& path,
                                  const std::filesystem::path& folder,
                                  const std::stop_token& stop = {});

}  // namespace reprise::remote
