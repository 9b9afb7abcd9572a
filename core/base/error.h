#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace reprise {

/// A failure whose message is written for the user.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// Bad usage or input, which the command line reports with exit status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace reprise
