#include "timeline/trace_page.h"

#include <QBoxLayout>

#include "common/empty_state.h"

namespace reprise::ui {

struct TracePage::Parts {
  EmptyState* empty = new EmptyState("No trace is open");
};

TracePage::TracePage(QWidget* parent) : QWidget(parent), parts_(std::make_unique<Parts>()) {
  setObjectName("tracePage");
  (new QVBoxLayout(this))->addWidget(parts_->empty);
}

TracePage::~TracePage() = default;

void TracePage::open(const std::filesystem::path&) { emit failed("Traces cannot be shown yet"); }
void TracePage::clear() {}
void TracePage::set_empty_hint(const QString& hint) { parts_->empty->set_hint(hint); }
void TracePage::show_step(int64_t) {}
void TracePage::diff_against(const std::filesystem::path&) {}
bool TracePage::has_trace() const { return false; }
QWidget* TracePage::canvas() const { return parts_->empty; }
QRect TracePage::kernel_rect(const QString&) const { return {}; }
QString TracePage::selected_name() const { return {}; }
QString TracePage::selected_module() const { return {}; }

}  // namespace reprise::ui
