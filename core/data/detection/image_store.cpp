#include "data/detection/image_store.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_file.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/cache.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "data/detection/dataset.h"
#include "data/image.h"
#include "data/parallel.h"

namespace reprise::data {

at::Tensor room_for_pixels(int64_t bytes) {
  if (bytes <= ::sysconf(_SC_PHYS_PAGES) / 4 * ::sysconf(_SC_PAGESIZE))
    return at::empty({bytes}, at::kByte);
  // The mapping outlives the file's name, so nothing is left behind however the program ends.
  const TemporaryFolder folder(cache_folder());
  const std::filesystem::path file = folder.path() / "pixels";
  if (::posix_fallocate(FileHandle(file, O_RDWR | O_CREAT).get(), 0, bytes) != 0) {
    throw InputError(
        "the decoded images take {}, and {} has no room for that; lower image_size, or set "
        "XDG_CACHE_HOME to a larger disk",
        format_bytes(bytes), cache_folder().string());
  }
  return at::from_file(file.string(), /*shared=*/true, bytes, at::kByte);
}

ImageStore::ImageStore(std::span<run::Picture> pictures, int64_t size,
                       const run::OnProgress& progress, Fit fit)
    : pixels_(room_for_pixels(bytes_for(pictures.size(), size)).view({-1, size, size, 3})),
      extents_(pictures.size()) {
  for_each_in_parallel(
      std::ssize(pictures),
      [&](int64_t index) {
        run::Picture& picture = pictures[index];
        const at::Tensor whole = read_picture(picture);
        picture.width = static_cast<int32_t>(whole.size(1));
        picture.height = static_cast<int32_t>(whole.size(0));
        const at::Tensor image =
            fit == Fit::stretch ? resized(whole, size, size) : fitted(whole, size);
        extents_[index] = {static_cast<int32_t>(image.size(1)),
                           static_cast<int32_t>(image.size(0))};
        pixels_[index].narrow(0, 0, image.size(0)).narrow(1, 0, image.size(1)).copy_(image);
      },
      "Decoding images", progress);
}

}  // namespace reprise::data
