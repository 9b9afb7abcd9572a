#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <condition_variable>
#include <numeric>
#include <set>
#include <thread>

#include "base/error.h"
#include "data/parallel.h"
#include "data/safetensors.h"
#include "data/shuffle.h"
#include "data/token_data.h"
#include "support/support.h"

namespace reprise::testing {
namespace {

template <typename Token>
std::string counting_tokens(size_t count) {
  std::vector<Token> tokens(count);
  std::iota(tokens.begin(), tokens.end(), 0);
  return {reinterpret_cast<const char*>(tokens.data()), count * sizeof(Token)};
}

TEST(Parallel, WorkIsSharedAmongThreads) {
  const int threads_before = at::get_num_threads();
  at::set_num_threads(2);
  std::mutex mutex;
  std::condition_variable arrived;
  std::set<std::thread::id> threads;
  data::for_each_in_parallel(2, [&](int64_t) {
    std::unique_lock lock(mutex);
    threads.insert(std::this_thread::get_id());
    arrived.notify_all();
    arrived.wait_for(lock, std::chrono::seconds(20), [&] { return threads.size() == 2; });
  });
  at::set_num_threads(threads_before);
  EXPECT_EQ(threads.size(), 2);
}

RC_GTEST_PROP(Shuffle, IsAPermutation, (uint8_t last, uint64_t seed)) {
  std::set<uint64_t> seen;
  for (uint64_t index = 0; index <= last; ++index)
    seen.insert(data::shuffled(index, last + 1, seed));
  RC_ASSERT(seen.size() == last + 1U);
  RC_ASSERT(*seen.rbegin() == last);
}

TEST(TokenData, ReadsBothWidthsAndKeepsValidationApart) {
  const TempFolder folder;
  for (const auto& [bytes, width] : {std::pair{counting_tokens<uint16_t>(1000), "uint16"},
                                     {counting_tokens<uint32_t>(1000), "uint32"}}) {
    const data::TokenData tokens({folder.write("data.BIN", bytes), "auto", 10, 1000});
    EXPECT_THAT(tokens.describe(), ::testing::HasSubstr(std::string("1,000 ") + width));
    std::array<int32_t, 11> window{};
    std::set<int32_t> starts;
    for (int64_t index = 0; index < 20 * tokens.windows_per_epoch(); ++index) {
      tokens.read_training_window(index, window.data());
      EXPECT_EQ(window.back(), window.front() + 10);
      EXPECT_LT(window.back(), 900);
      if (index < tokens.windows_per_epoch()) starts.insert(window.front());
    }
    EXPECT_EQ(std::ssize(starts), tokens.windows_per_epoch());
    tokens.read_validation_window(0, window.data());
    EXPECT_EQ(window.front(), 900);
    tokens.read_validation_window(tokens.validation_windows() - 1, window.data());
    EXPECT_LT(window.back(), 1000);
  }
}

TEST(TokenData, NamesWhatIsWrongWithAFile) {
  const TempFolder folder;
  const auto open = [&](const char* name, const std::string& bytes) {
    return [&, name, bytes] { data::TokenData({folder.write(name, bytes), "auto", 10, 500}); };
  };
  EXPECT_THAT(open("a.txt", ""), throws<InputError>("a.txt: the file is empty"));
  EXPECT_THAT(open("a.txt", "short"),
              throws<InputError>("it has 5 bytes, and seq_len 10 needs at least 22"));
  EXPECT_THAT(open("a.u16", counting_tokens<uint16_t>(600)),
              throws<InputError>("token 500 at byte 1000"));
  EXPECT_THAT(open("a.u32", counting_tokens<uint16_t>(301)), throws<InputError>("no whole number"));
  EXPECT_NO_THROW(open("a.txt", std::string(22, 'x'))());
}

TEST(Safetensors, ReadsBackWhatItWroteAndRefusesEveryCut) {
  const TempFolder folder;
  const data::TensorFile content{{{"b", at::randn({2, 3}).t()},
                                  {"a", at::ones({3}, at::kByte)},
                                  {"c", at::full({}, 7, at::kLong)},
                                  {"d", at::empty({0})}},
                                 {{"note", "é"}}};
  data::write_safetensors(folder / "whole", content);
  const data::TensorFile read = data::read_safetensors(folder / "whole");
  EXPECT_EQ(read.metadata, content.metadata);
  for (const auto& [name, tensor] : content.tensors)
    EXPECT_TRUE(read.tensors.at(name).equal(tensor));
  const std::string bytes = read_file(folder / "whole");
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THAT([&] { data::read_safetensors(folder.write("cut", bytes.substr(0, size))); },
                throws<InputError>("cut: "));
  }
}

}  // namespace
}  // namespace reprise::testing
