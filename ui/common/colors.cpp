#include "common/colors.h"

#include <array>
#include <cmath>

namespace reprise::ui {
namespace {

struct Shades {
  QRgb on_light;
  QRgb on_dark;
  QColor on(bool dark) const { return dark ? on_dark : on_light; }
};

constexpr Shades kBlue{0x3b7dd8, 0x64a0f0};
constexpr Shades kOrange{0xe0862b, 0xf0a050};
constexpr Shades kGreen{0x2a9d68, 0x4fc48c};
constexpr Shades kPurple{0x8a62d0, 0xab8ceb};
constexpr Shades kRed{0xd2453d, 0xf2776e};
constexpr std::array<Shades, Colors::kSeriesCount> kSeries{{kBlue,
                                                            kOrange,
                                                            kGreen,
                                                            kPurple,
                                                            {0xd85c8f, 0xee86b2},
                                                            {0x1fa3b5, 0x4cc5d6},
                                                            {0xc2a211, 0xddc247},
                                                            {0x5c68cf, 0x8b95ee},
                                                            {0xd9644a, 0xf08a72},
                                                            {0x7ba634, 0x9fc95a},
                                                            {0xb558bd, 0xd486db},
                                                            {0xa47a55, 0xc7a07c}}};

}  // namespace

QColor blend(const QColor& from, const QColor& to, double share) {
  const auto mix = [share](int a, int b) {
    return static_cast<int>(std::lround(a + (b - a) * share));
  };
  return {mix(from.red(), to.red()), mix(from.green(), to.green()), mix(from.blue(), to.blue())};
}

Colors::Colors(const QPalette& palette)
    : dark(palette.color(QPalette::Base).lightness() < palette.color(QPalette::Text).lightness()),
      background(palette.color(QPalette::Base)),
      text(palette.color(QPalette::Text)),
      faint_text(blend(text, background, 0.4)),
      grid(blend(background, text, 0.12)),
      accent(palette.color(QPalette::Active, QPalette::Highlight)),
      eager(kOrange.on(dark)),
      capture(kPurple.on(dark)),
      replay(kGreen.on(dark)),
      warning(kRed.on(dark)) {}

QColor Colors::series(size_t index) const { return kSeries[index % kSeriesCount].on(dark); }

QColor Colors::tint(const QColor& color) const { return blend(background, color, 0.13); }

}  // namespace reprise::ui
