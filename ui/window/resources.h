#pragma once

#include <filesystem>

namespace reprise::ui {

/// The folder with presets/, manual/ and sample-run/.
std::filesystem::path resource_folder();

/// Sets the application's name, icon and font.
void set_up_application();

}  // namespace reprise::ui
