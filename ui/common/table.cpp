#include "common/table.h"

#include <QHeaderView>

#include "base/text.h"
#include "common/text.h"

namespace reprise::ui {
namespace {

constexpr int number_role = Qt::UserRole + 1;
constexpr Qt::Alignment to_the_right = Qt::AlignRight | Qt::AlignVCenter;

constexpr int whole_text_role = Qt::UserRole + 2;

bool filter_row(QTreeWidgetItem& row, const QString& text) {
  bool shows = false;
  for (int column = 0; column < row.columnCount(); ++column) {
    shows =
        shows || row.data(column, whole_text_role).toString().contains(text, Qt::CaseInsensitive);
  }
  for (int index = 0; index < row.childCount(); ++index) {
    if (!filter_row(*row.child(index), text)) continue;
    if (!shows) row.setExpanded(true);
    shows = true;
  }
  if (row.isHidden() == shows) row.setHidden(!shows);
  return shows;
}

}  // namespace

void sort_largest_first(QTreeWidget& table, int column) {
  table.setSortingEnabled(true);
  table.sortByColumn(column, Qt::DescendingOrder);
}

void filter_rows(QTreeWidget& table, const QString& text) {
  for (int index = 0; index < table.topLevelItemCount(); ++index) {
    filter_row(*table.topLevelItem(index), text);
  }
}

void on_row_chosen(QTreeWidget& table, const std::function<void(uint32_t)>& chosen) {
  const auto choose = [chosen](const QTreeWidgetItem* item) {
    if (item) chosen(item->data(0, Qt::UserRole).toUInt());
  };
  // Qt makes a row current when the table takes the focus, so that is no sign of a choice.
  QObject::connect(&table, &QTreeWidget::itemSelectionChanged, &table,
                   [&table, choose] { choose(table.selectedItems().value(0)); });
  QObject::connect(&table, &QTreeWidget::itemClicked, &table, choose);
}

void show_row(QTreeWidget& table, std::optional<uint32_t> id) {
  QTreeWidgetItemIterator row(&table);
  while (*row && (!id || (*row)->data(0, Qt::UserRole).toUInt() != *id)) ++row;
  const QSignalBlocker quiet(table);
  table.setCurrentItem(*row);
  if (*row) table.scrollToItem(*row);
}

QTreeWidget* make_table(const QString& name, const QStringList& headings, int wide) {
  auto* table = new QTreeWidget;
  table->setObjectName(name);
  table->setHeaderLabels(headings);
  table->setRootIsDecorated(false);
  table->setUniformRowHeights(true);
  table->setAlternatingRowColors(true);
  table->header()->setStretchLastSection(false);
  table->header()->setResizeContentsPrecision(50);
  table->header()->setSectionResizeMode(QHeaderView::ResizeToContents);
  table->header()->setSectionResizeMode(wide, QHeaderView::Stretch);
  return table;
}

void fill_table(QTreeWidget& table, const std::vector<std::vector<std::string>>& rows,
                std::string_view alignment) {
  table.setColumnCount(static_cast<int>(rows.front().size()));
  // Rows are reused, so that the scroll position survives each refresh.
  while (table.topLevelItemCount() >= std::ssize(rows)) delete table.topLevelItem(0);
  while (table.topLevelItemCount() < std::ssize(rows) - 1)
    table.addTopLevelItem(new QTreeWidgetItem);
  for (int row = 0; row < std::ssize(rows); ++row) {
    QTreeWidgetItem* item = row == 0 ? table.headerItem() : table.topLevelItem(row - 1);
    for (int column = 0; column < std::ssize(rows[row]); ++column) {
      item->setText(column, to_qt(rows[row][column]));
      if (alignment[column] == '>') {
        item->setTextAlignment(column, to_the_right);
      } else {
        item->setToolTip(column, plain_tooltip(item->text(column)));
      }
    }
  }
}

void NumberRow::set_number(int column, double number, std::string_view text) {
  setText(column, to_qt(text));
  setData(column, number_role, number);
  setTextAlignment(column, to_the_right);
}

void NumberRow::set_time(int column, int64_t nanoseconds) {
  set_number(column, static_cast<double>(nanoseconds),
             nanoseconds == 0 ? "" : format_nanoseconds(nanoseconds));
}

void NumberRow::set_text(int column, std::string_view text, std::string_view whole) {
  setText(column, to_qt(text));
  setData(column, whole_text_role, to_qt(whole));
}

QVariant NumberRow::data(int column, int role) const {
  if (role != Qt::ToolTipRole) return QTreeWidgetItem::data(column, role);
  return plain_tooltip(QTreeWidgetItem::data(column, whole_text_role).toString());
}

bool NumberRow::operator<(const QTreeWidgetItem& other) const {
  const int column = treeWidget()->sortColumn();
  const QVariant number = data(column, number_role);
  if (!number.isValid()) return QTreeWidgetItem::operator<(other);
  return number.toDouble() < other.data(column, number_role).toDouble();
}

}  // namespace reprise::ui
