#include "data/image.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/upsample_bilinear2d.h>
#include <libexif/exif-data.h>
#include <png.h>
#include <turbojpeg.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace reprise::data {
namespace {

constexpr int64_t most_pixels = 200'000'000;

using JpegCodec = std::unique_ptr<void, decltype(&tjDestroy)>;

at::Tensor blank_image(int64_t height, int64_t width, int64_t channels) {
  if (height * width > most_pixels) {
    throw InputError("it has {} × {} pixels, and the limit is {}", width, height,
                     format_count(most_pixels));
  }
  return at::empty({height, width, channels}, at::kByte);
}

int exif_orientation(std::span<const uint8_t> bytes) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(bytes.data(), bytes.size()), exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  return entry && entry->size >= 2
             ? exif_get_short(entry->data, exif_data_get_byte_order(exif.get()))
             : 1;
}

at::Tensor upright(at::Tensor image, int orientation) {
  if (orientation >= 5 && orientation <= 8) image = image.transpose(0, 1);
  if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7)
    image = image.flip(1);
  if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8)
    image = image.flip(0);
  return image.contiguous();
}

at::Tensor decode_jpeg(std::span<const uint8_t> bytes) {
  const JpegCodec codec(tjInitDecompress(), tjDestroy);
  const auto require = [&](int status) {
    const std::string_view message = tjGetErrorStr2(codec.get());
    // Cameras leave stray bytes that cost no pixel. A cut or a bad code does.
    const bool is_harmless = tjGetErrorCode(codec.get()) == TJERR_WARNING &&
                             !lowercase(message).contains("premature") && !message.contains("bad ");
    if (status != 0 && !is_harmless) throw InputError("the image is damaged: {}", message);
  };
  int width = 0;
  int height = 0;
  int sampling = 0;
  int colors = 0;
  require(tjDecompressHeader3(codec.get(), bytes.data(), bytes.size(), &width, &height, &sampling,
                              &colors));
  if (width <= 0 || height <= 0) throw InputError("the image is damaged: it has no size");
  const bool is_printed = colors == TJCS_CMYK || colors == TJCS_YCCK;
  at::Tensor image = blank_image(height, width, is_printed ? 4 : 3);
  require(tjDecompress2(codec.get(), bytes.data(), bytes.size(), image.data_ptr<uint8_t>(), width,
                        0, height, is_printed ? TJPF_CMYK : TJPF_RGB, TJFLAG_LIMITSCANS));
  if (is_printed) image = image.narrow(2, 0, 3).mul(image.narrow(2, 3, 1).div(255)).to(at::kByte);
  return upright(image, exif_orientation(bytes));
}

at::Tensor decode_png(std::span<const uint8_t> bytes) {
  png_image png{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, decltype(&png_image_free)> owner(&png, png_image_free);
  if (png_image_begin_read_from_memory(&png, bytes.data(), bytes.size()) != 0) {
    png.format = PNG_FORMAT_RGBA;
    png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
    const at::Tensor image = blank_image(png.height, png.width, 4);
    if (png_image_finish_read(&png, nullptr, image.data_ptr(), 0, nullptr) != 0)
      return image.narrow(2, 0, 3).contiguous();
  }
  throw InputError("the image is damaged: {}", png.message);
}

}  // namespace

bool has_image_extension(const std::filesystem::path& file) {
  // The formats that cannot be read are listed too, so that such images are named and not missed.
  constexpr std::array extensions = {".jpg", ".jpeg", ".jfif", ".png",
                                     ".bmp", ".webp", ".tif",  ".tiff"};
  return std::ranges::contains(extensions, lowercase(file.extension().string()));
}

at::Tensor read_image(const std::filesystem::path& file) {
  const MappedFile content(file);
  const std::string_view start = content.bytes();
  const std::span bytes(reinterpret_cast<const uint8_t*>(start.data()), start.size());
  try {
    if (start.starts_with("\xFF\xD8")) return decode_jpeg(bytes);
    if (start.starts_with("\x89PNG")) return decode_png(bytes);
    throw InputError("the image is neither JPEG nor PNG");
  } catch (const InputError& error) {
    throw InputError("{}: {}", file.string(), error.what());
  }
}

void write_jpeg(const std::filesystem::path& file, const at::Tensor& image) {
  const JpegCodec codec(tjInitCompress(), tjDestroy);
  const auto width = static_cast<int>(image.size(1));
  const auto height = static_cast<int>(image.size(0));
  unsigned long size = tjBufSize(width, height, TJSAMP_444);
  std::string bytes(size, '\0');
  auto* buffer = reinterpret_cast<uint8_t*>(bytes.data());
  if (tjCompress2(codec.get(), image.contiguous().data_ptr<uint8_t>(), width, 0, height, TJPF_RGB,
                  &buffer, &size, TJSAMP_444, 92, TJFLAG_NOREALLOC) != 0) {
    throw Error("cannot write {}: {}", file.string(), tjGetErrorStr2(codec.get()));
  }
  write_atomically(file, std::string_view(bytes).substr(0, size));
}

at::Tensor resized(const at::Tensor& image, int64_t height, int64_t width) {
  return at::upsample_bilinear2d(image.unsqueeze(0).permute({0, 3, 1, 2}), {height, width},
                                 false)[0]
      .permute({1, 2, 0});
}

at::Tensor fitted(const at::Tensor& image, int64_t size) {
  const int64_t longer = std::max(image.size(0), image.size(1));
  if (longer == size) return image;
  const auto scaled = [&](int dimension) {
    return std::max<int64_t>(image.size(dimension) * size / longer, 1);
  };
  return resized(image, scaled(0), scaled(1));
}

}  // namespace reprise::data
