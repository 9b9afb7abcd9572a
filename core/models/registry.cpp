#include <fmt/format.h>

#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "models/exported/recipe.h"
#include "models/llama3/recipe.h"
#include "models/recipe.h"
#include "models/rfdetr/recipe.h"
#include "models/yolo9/recipe.h"

namespace reprise::models {

const Model::HubFile& Model::find_published(const std::string& weights) const {
  if (published.contains(weights)) return published.at(weights);
  if (published.empty()) throw InputError("weights: {} has no published weights", name);
  throw InputError("weights: {} has no '{}' (there are {})", name, weights,
                   fmt::join(published | std::views::keys, ", "));
}

const std::vector<Model>& all_models() {
  static const std::vector<Model> models = [] {
    std::vector<Model> all;
    for (const auto family : {llama3::sizes, yolo9::sizes, rfdetr::sizes})
      all.append_range(family());
    return all;
  }();
  return models;
}

Model find_model(const std::string& name) {
  if (run::is_exported(name)) return exported::model_in(name);
  std::vector<std::string> names;
  for (const Model& model : all_models()) {
    if (model.name == lowercase(name)) return model;
    names.push_back(model.name);
  }
  throw InputError("unknown model '{}' (there are {}){}", name, fmt::join(names, ", "),
                   suggestion(name, names));
}

}  // namespace reprise::models
