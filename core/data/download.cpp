#include "data/download.h"

#include <curl/curl.h>

#include <algorithm>

#include "base/cache.h"
#include "base/error.h"
#include "base/files.h"

namespace reprise::data {
namespace {

constexpr size_t largest_download = 2'000'000'000;

struct Transfer {
  std::string what;
  const run::OnProgress& progress;
  std::string bytes;
  std::exception_ptr cancelled;
};

size_t keep_bytes(char* bytes, size_t /*one*/, size_t count, Transfer* transfer) {
  transfer->bytes.append(bytes, count);
  return transfer->bytes.size() <= largest_download ? count : 0;
}

int tell_progress(Transfer* transfer, curl_off_t total, curl_off_t done, curl_off_t, curl_off_t) {
  try {
    if (transfer->progress)
      transfer->progress(transfer->what, total > 0 ? static_cast<double>(done) / total : 0);
    return 0;
  } catch (...) {
    transfer->cancelled = std::current_exception();
    return 1;
  }
}

}  // namespace

std::filesystem::path fetch_from_hub(const std::string& repository, const std::string& file,
                                     const run::OnProgress& progress) {
  std::string name = repository + "/" + file;
  std::ranges::replace(name, '/', '-');
  return cached(name, [&](const std::filesystem::path& place) {
    const char* endpoint = std::getenv("HF_ENDPOINT");
    const std::string url = fmt::format(
        "{}/{}/resolve/main/{}", endpoint ? endpoint : "https://huggingface.co", repository, file);
    Transfer transfer{"Downloading " + repository, progress};
    std::array<char, CURL_ERROR_SIZE> cause{};
    const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(),
                                                                   curl_easy_cleanup);
    const auto set = [&](CURLoption option, auto value) {
      curl_easy_setopt(curl.get(), option, value);
    };
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_REDIR_PROTOCOLS_STR, url.starts_with("https") ? "https" : "http,https");
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, 15L);
    set(CURLOPT_LOW_SPEED_LIMIT, 100L);
    set(CURLOPT_LOW_SPEED_TIME, 30L);
    set(CURLOPT_ERRORBUFFER, cause.data());
    set(CURLOPT_WRITEFUNCTION, keep_bytes);
    set(CURLOPT_WRITEDATA, &transfer);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_XFERINFOFUNCTION, tell_progress);
    set(CURLOPT_XFERINFODATA, &transfer);
    const CURLcode status = curl_easy_perform(curl.get());
    if (transfer.cancelled) std::rethrow_exception(transfer.cancelled);
    // A login page of the network must not stay in the cache.
    if (status != CURLE_OK || transfer.bytes.starts_with('<')) {
      throw InputError(
          "cannot download {}: {}. Give a file as weights, or none to start from scratch", url,
          status != CURLE_OK ? cause.data() : "the answer is a web page");
    }
    write_atomically(place, transfer.bytes);
  });
}

}  // namespace reprise::data
