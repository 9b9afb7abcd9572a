#pragma once

#include <filesystem>

namespace reprise::ui {

/// The folder with presets/, manual/ and sample-run/.
std::filesystem::path resource_folder();

/// Sets the application's name and icon, and a font where the system has none.
void set_up_application();

}  // namespace reprise::ui
