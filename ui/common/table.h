#pragma once

#include <QTreeWidget>

#include <string>
#include <vector>

namespace reprise::ui {

/// A flat, read-only table. The column `wide` takes the spare width.
QTreeWidget* make_table(const QString& name, const QStringList& headings, int wide);

/// Replaces the headings by the first row and the content by the others. `alignment` has '<' or '>'
/// for each column.
void fill_table(QTreeWidget& table, const std::vector<std::vector<std::string>>& rows,
                std::string_view alignment);

/// A row whose columns sort by number where they have one.
class NumberRow : public QTreeWidgetItem {
 public:
  void set_number(int column, double number, std::string_view text);
  /// With the whole of it as the tooltip.
  void set_text(int column, std::string_view text, std::string_view whole);
  bool operator<(const QTreeWidgetItem& other) const override;
};

}  // namespace reprise::ui
