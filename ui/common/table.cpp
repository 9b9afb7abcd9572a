#include "common/table.h"

#include <QHeaderView>

#include "common/text.h"

namespace reprise::ui {
namespace {

constexpr int number_role = Qt::UserRole + 1;
constexpr Qt::Alignment to_the_right = Qt::AlignRight | Qt::AlignVCenter;

}  // namespace

QTreeWidget* make_table(const QString& name, const QStringList& headings, int wide) {
  auto* table = new QTreeWidget;
  table->setObjectName(name);
  table->setHeaderLabels(headings);
  table->setRootIsDecorated(false);
  table->setUniformRowHeights(true);
  table->setAlternatingRowColors(true);
  table->header()->setStretchLastSection(false);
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

void NumberRow::set_text(int column, std::string_view text, std::string_view whole) {
  setText(column, to_qt(text));
  setToolTip(column, plain_tooltip(to_qt(whole)));
}

bool NumberRow::operator<(const QTreeWidgetItem& other) const {
  const int column = treeWidget()->sortColumn();
  const QVariant number = data(column, number_role);
  if (!number.isValid()) return QTreeWidgetItem::operator<(other);
  return number.toDouble() < other.data(column, number_role).toDouble();
}

}  // namespace reprise::ui
