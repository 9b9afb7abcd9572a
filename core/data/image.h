#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>

/// An image is a uint8 tensor of [height, width, 3] on the host.
namespace reprise::data {

bool has_image_extension(const std::filesystem::path& file);

/// Reads a JPEG or a PNG and turns it upright by its EXIF orientation. Throws InputError.
at::Tensor read_image(const std::filesystem::path& file);
void write_jpeg(const std::filesystem::path& file, const at::Tensor& image);

/// Bilinear, without antialiasing.
at::Tensor resized(const at::Tensor& image, int64_t height, int64_t width);
/// Scaled so that its longer side is `size`.
at::Tensor fitted(const at::Tensor& image, int64_t size);

/// What file managers and archivers leave among a dataset's files.
inline bool is_hidden_entry(const std::filesystem::path& path) {
  return path.filename().string().starts_with('.') || path.filename() == "__MACOSX";
}

}  // namespace reprise::data
