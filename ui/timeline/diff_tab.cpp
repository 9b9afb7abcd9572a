#include "timeline/diff_tab.h"

#include <QBoxLayout>
#include <QFileDialog>
#include <QLabel>
#include <QPushButton>

#include "base/text.h"
#include "common/table.h"
#include "common/text.h"

namespace reprise::ui {
namespace {

/// A row's id is the place of its name among `names`, or 0 if the shown trace lacks it.
template <typename Names>
void fill_changes(QTreeWidget& table, const std::vector<trace::Change>& changes,
                  const Names& names) {
  std::unordered_map<std::string_view, uint32_t> ids;
  for (const std::string& name : names) ids.emplace(name, ids.size());
  const QSignalBlocker quiet(table);
  table.clear();
  QList<QTreeWidgetItem*> rows;
  for (const trace::Change& change : changes | std::views::take(most_table_rows)) {
    auto* row = new NumberRow(ids.contains(change.name) ? ids[change.name] : 0);
    row->set_text(0, trace::short_name(change.name), change.name);
    row->set_time(1, change.before);
    row->set_time(2, change.after);
    row->set_number(3, static_cast<double>(std::abs(change.difference())),
                    format_change(change.difference()));
    rows << row;
  }
  table.addTopLevelItems(rows);
}

}  // namespace

DiffTab::DiffTab(TraceView& view)
    : view_(view),
      status_(plain_label("Choose a baseline. Then mark another range, or open another trace.")),
      modules_(make_table("moduleChanges", {"Module", "Before", "After", "Change"}, 0)),
      kernels_(make_table("kernelChanges", {"Kernel", "Before", "After", "Change"}, 0)) {
  status_->setObjectName("diffStatus");
  status_->setWordWrap(true);
  auto* shown = new QPushButton("Use this as baseline");
  shown->setObjectName("useAsBaseline");
  shown->setToolTip("The marked range, or else the whole trace");
  auto* file = new QPushButton("Baseline from file…");
  auto* buttons = new QHBoxLayout;
  buttons->addWidget(status_, 1);
  buttons->addWidget(shown);
  buttons->addWidget(file);
  auto* tables = new QHBoxLayout;
  for (QTreeWidget* table : {modules_, kernels_}) {
    table->setTextElideMode(Qt::ElideMiddle);
    sort_largest_first(*table, 3);
    tables->addWidget(table);
  }
  auto* column = new QVBoxLayout(this);
  column->setContentsMargins(0, 2, 0, 0);
  column->setSpacing(2);
  column->addLayout(buttons);
  column->addLayout(tables, 1);

  connect(shown, &QPushButton::clicked, this, &DiffTab::use_shown);
  connect(file, &QPushButton::clicked, this, [this] {
    const QString chosen = QFileDialog::getOpenFileName(this, "The trace to compare with", {},
                                                        "Traces (*.json *.gz);;All files (*)");
    if (!chosen.isEmpty()) use_file(to_path(chosen));
  });
  on_row_chosen(*modules_, [this](uint32_t id) { view_.select(trace::no_slice, {.module = id}); });
  on_row_chosen(*kernels_, [this](uint32_t id) { view_.select(trace::no_slice, {.name = id}); });
  connect(&view, &TraceView::mark_changed, this, &DiffTab::compare);
  connect(&view, &TraceView::trace_changed, this, [this] {
    for (QTreeWidget* table : {modules_, kernels_}) table->clear();
    compare();
  });
  connect(&view, &TraceView::selection_changed, this, [this] {
    const Highlight selected = view_.selected_labels();
    show_row(*modules_, selected.module == 0 ? std::nullopt : std::optional(selected.module));
    show_row(*kernels_, selected.name == 0 ? std::nullopt : std::optional(selected.name));
  });
}

void DiffTab::use_file(const std::filesystem::path& file_or_folder) {
  const QString name = to_qt(file_or_folder.filename().string());
  status_->setText("Opening " + name);
  loading_.start(
      [file_or_folder](const std::stop_token& stop) {
        return std::make_shared<const trace::MeanStep>(
            trace::read_trace(file_or_folder, {.stop = stop}));
      },
      [this, name](Baseline baseline) { take(std::move(baseline), name); },
      [this](const QString& message) { status_->setText(message); });
}

void DiffTab::use_shown() {
  const QString name = view_.marked() ? "the range that you chose" : "the trace that you chose";
  loading_.start(
      [loaded = view_.loaded(), range = view_.marked()](const std::stop_token&) {
        return std::make_shared<const trace::MeanStep>(loaded->trace, range);
      },
      [this, name](Baseline baseline) { take(std::move(baseline), name); });
}

void DiffTab::take(Baseline baseline, const QString& name) {
  baseline_ = std::move(baseline);
  baseline_name_ = name;
  compare();
}

void DiffTab::compare() {
  if (!baseline_ || !view_.loaded()) return comparing_.cancel();
  comparing_.start(
      [baseline = baseline_, loaded = view_.loaded(),
       range = view_.marked()](const std::stop_token&) {
        return diff(*baseline, trace::MeanStep(loaded->trace, range));
      },
      [this](const trace::Diff& changes) { fill(changes); });
}

void DiffTab::fill(const trace::Diff& diff) {
  const auto words = [](const trace::Change& change) {
    return to_qt(change.name + " " + format_change(change.difference()));
  };
  QStringList parts;
  for (const trace::Change& part : diff.step | std::views::drop(1)) {
    if (std::abs(part.difference()) > diff.step[0].before / 200) parts << words(part);
  }
  status_->setText(QString("A step takes %1, against %2 in %3. %4")
                       .arg(to_qt(format_nanoseconds(diff.step[0].after)),
                            to_qt(format_nanoseconds(diff.step[0].before)), baseline_name_,
                            parts.join(" · ")));
  fill_changes(*modules_, diff.modules,
               view_.trace().modules() | std::views::transform(&trace::Module::path));
  fill_changes(*kernels_, diff.kernels, view_.trace().strings());
}

}  // namespace reprise::ui
