#include "timeline/trace_pair_view.h"

namespace reprise::ui {

struct TracePairView::Parts {};

TracePairView::TracePairView(QWidget* parent) : QWidget(parent) { setObjectName("tracePairView"); }
TracePairView::~TracePairView() = default;

void TracePairView::open(const Side&, const Side&) {}
void TracePairView::clear() {}

}  // namespace reprise::ui
