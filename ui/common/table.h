#pragma once

#include <QTreeWidget>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace reprise::ui {

/// A flat, read-only table. The column `wide` takes the spare width.
QTreeWidget* make_table(const QString& name, const QStringList& headings, int wide);

/// Replaces the headings by the first row and the content by the others. `alignment` has '<' or '>'
/// for each column.
void fill_table(QTreeWidget& table, const std::vector<std::vector<std::string>>& rows,
                std::string_view alignment);

/// More rows than anyone reads. Tables leave out the smallest beyond it.
inline constexpr size_t most_table_rows = 5000;

/// Lets the user sort, beginning with the largest in `column`.
void sort_largest_first(QTreeWidget& table, int column);

/// Hides the rows that do not hold `text` in any letter case, nor have such a row below them.
void filter_rows(QTreeWidget& table, const QString& text);

/// Calls `chosen` with the id of a NumberRow that the user picks, also a second time.
void on_row_chosen(QTreeWidget& table, const std::function<void(uint32_t)>& chosen);
/// Makes the row with that id the current one, or none, without calling `chosen`.
void show_row(QTreeWidget& table, std::optional<uint32_t> id);

/// A row whose columns sort by number where they have one.
class NumberRow : public QTreeWidgetItem {
 public:
  explicit NumberRow(uint32_t id = 0) { setData(0, Qt::UserRole, id); }
  void set_time(int column, int64_t nanoseconds);
  void set_number(int column, double number, std::string_view text);
  /// With the whole of it as the tooltip.
  void set_text(int column, std::string_view text, std::string_view whole);
  QVariant data(int column, int role) const override;
  bool operator<(const QTreeWidgetItem& other) const override;
};

}  // namespace reprise::ui
