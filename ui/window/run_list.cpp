#include "window/run_list.h"

#include <QSettings>
#include <QStyledItemDelegate>

#include "common/text.h"
#include "remote/address.h"
#include "run/run_folder.h"
#include "window/resources.h"

namespace reprise::ui {
namespace {

constexpr int most_remembered = 100;

std::filesystem::path folder_of(const QListWidgetItem* item) {
  return item ? to_path(item->data(Qt::UserRole).toString()) : std::filesystem::path();
}

/// Qt outlines a tick's box in a darker shade of the window, which is lost where that is dark.
class VisibleTicks final : public QStyledItemDelegate {
 public:
  using QStyledItemDelegate::QStyledItemDelegate;

 private:
  void initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const override {
    QStyledItemDelegate::initStyleOption(option, index);
    option->palette.setColor(QPalette::Window, Qt::lightGray);
  }
};

}  // namespace

std::filesystem::path sample_run_folder() { return resource_folder() / "sample-run"; }

RunList::RunList(std::filesystem::path runs_folder) : runs_folder_(std::move(runs_folder)) {
  setObjectName("runs");
  setSpacing(2);
  setItemDelegate(new VisibleTicks(this));
  setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  connect(this, &QListWidget::itemChanged, this, &RunList::ticks_changed);
  connect(this, &QListWidget::itemSelectionChanged, this, [this] {
    if (!selectedItems().isEmpty()) emit chosen(folder_of(selectedItems().front()));
  });
  connect(this, &QListWidget::itemActivated, this,
          [](QListWidgetItem* row) { row->setSelected(true); });
  reload({});
}

std::vector<std::filesystem::path> RunList::ticked() const {
  std::vector<std::filesystem::path> folders;
  for (int row = 0; row < count(); ++row) {
    if (item(row)->checkState() == Qt::Checked) folders.push_back(folder_of(item(row)));
  }
  return folders;
}

void RunList::remember(const std::filesystem::path& folder) {
  QSettings settings;
  QStringList recent = settings.value("runs").toStringList();
  if (folder != sample_run_folder() && !recent.contains(to_qt(folder.string()))) {
    recent.prepend(to_qt(folder.string()));
    settings.setValue("runs", recent.mid(0, most_remembered));
  }
  reload(folder);
}

void RunList::set_live(const std::filesystem::path& folder) {
  if (std::exchange(live_, folder) != folder) reload(folder_of(selectedItems().value(0)));
}

void RunList::reload(const std::filesystem::path& current) {
  std::vector<std::filesystem::path> folders = run::list_runs(runs_folder_);
  for (const QString& recent : QSettings().value("runs").toStringList()) {
    if (!std::ranges::contains(folders, to_path(recent))) folders.push_back(to_path(recent));
  }
  folders.push_back(sample_run_folder());
  const std::vector<std::filesystem::path> ticks = ticked();
  const QSignalBlocker quiet(this);
  clear();
  for (const std::filesystem::path& folder : folders) {
    const std::optional<remote::Address> address = remote::parse_address(folder);
    if (!address && !run::holds_run(folder)) continue;
    QString name =
        folder == sample_run_folder() ? "sample (recorded)" : to_qt(folder.filename().string());
    if (address) name += " on " + to_qt(address->host).section('@', -1);
    auto* row = new QListWidgetItem(folder == live_ ? name + "  ●" : name, this);
    row->setData(Qt::UserRole, to_qt(folder.string()));
    row->setToolTip(plain_tooltip(to_qt(folder.string()) +
                                  "\nTick it to draw its curves over those of another run."));
    row->setCheckState(std::ranges::contains(ticks, folder) ? Qt::Checked : Qt::Unchecked);
    if (folder == current) setCurrentItem(row);
  }
}

}  // namespace reprise::ui
