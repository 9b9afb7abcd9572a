#include "data/detection/drawing.h"

#include <fmt/core.h>
#include <stb/stb_easy_font.h>

#include <ranges>

#include "data/image.h"

namespace reprise::data {
namespace {

void fill(const at::Tensor& image, std::array<double, 4> edges, uint32_t color) {
  auto pixels = image.accessor<uint8_t, 3>();
  const auto within = [&](int edge) {
    return std::clamp<int64_t>(std::lround(edges[edge]), 0, image.size(1 - edge % 2));
  };
  for (int64_t y = within(1); y < within(3); ++y) {
    for (int64_t x = within(0); x < within(2); ++x) {
      for (int channel = 0; channel < 3; ++channel)
        pixels[y][x][channel] = color >> (16 - 8 * channel) & 0xFF;
    }
  }
}

void write_caption(const at::Tensor& image, std::string text, double left, double top, double zoom,
                   uint32_t color) {
  // The font has ASCII alone.
  std::ranges::replace_if(text, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  top = std::max(top - 11 * zoom, 0.0);
  fill(image, {left, top, left + (stb_easy_font_width(text.data()) + 3) * zoom, top + 11 * zoom},
       color);
  std::vector<std::array<float, 16>> quads(16 * text.size());
  const int count = stb_easy_font_print(2, 2, text.data(), nullptr, quads.data(),
                                        static_cast<int>(quads.size() * sizeof quads[0]));
  for (const auto& quad : quads | std::views::take(count)) {
    fill(image,
         {left + quad[0] * zoom, top + quad[1] * zoom, left + quad[8] * zoom, top + quad[9] * zoom},
         0xFFFFFF);
  }
}

}  // namespace

void write_drawing(const std::filesystem::path& file, const run::Picture& picture,
                   const std::vector<std::string>& classes) {
  constexpr std::array<uint32_t, 8> colors = {0x2563C9, 0xC96A10, 0x1E8452, 0x7A4FC4,
                                              0xC43C74, 0x128596, 0x8F7800, 0xC0392B};
  const at::Tensor image = read_image(picture.file);
  const double zoom = std::max(std::round(std::max(picture.width, picture.height) / 640.0), 1.0);
  for (const run::Box& box : picture.found | std::views::reverse) {
    const uint32_t color = colors[box.label % colors.size()];
    const double left = box.left * picture.width;
    const double top = box.top * picture.height;
    const double right = box.right * picture.width;
    const double bottom = box.bottom * picture.height;
    for (const double y : {top, bottom})
      fill(image, {left - zoom, y - zoom, right + zoom, y + zoom}, color);
    for (const double x : {left, right}) fill(image, {x - zoom, top, x + zoom, bottom}, color);
    write_caption(image, fmt::format("{:.40} {:.2f}", classes[box.label], box.score), left - zoom,
                  top, zoom, color);
  }
  create_directories(file.parent_path());
  write_jpeg(file, image);
}

}  // namespace reprise::data
