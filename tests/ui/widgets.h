#pragma once

#include <QAbstractButton>
#include <QLabel>
#include <QLineEdit>
#include <QTest>
#include <QTreeWidget>

#include <stdexcept>

namespace reprise::testing {

/// Works a window as a user does, by the names of its widgets. Throws where it cannot.
class User {
 public:
  explicit User(QWidget& window) : window_(window) {}

  /// Of several with one name, the one that shows.
  template <typename Widget>
  Widget& find(const QString& name) const {
    const QList<Widget*> all = window_.findChildren<Widget*>(name);
    if (all.isEmpty()) throw std::runtime_error("no widget " + name.toStdString());
    const auto shown = std::ranges::find_if(all, &QWidget::isVisible);
    return shown == all.end() ? *all.front() : **shown;
  }

  template <typename Condition>
  void wait_until(const QString& what, const Condition& holds) const {
    if (!QTest::qWaitFor(holds, 60'000)) throw std::runtime_error("never: " + what.toStdString());
  }

  QString text(const QString& name) const { return find<QLabel>(name).text(); }

  void wait_for_text(const QString& name, const QString& part) const {
    wait_until(name + " says " + part,
               [&] { return find<QLabel>(name).isVisible() && text(name).contains(part); });
  }

  void click(const QString& name) const {
    auto& button = find<QAbstractButton>(name);
    wait_until(name + " can be clicked", [&] { return button.isVisible() && button.isEnabled(); });
    QTest::mouseClick(&button, Qt::LeftButton);
  }

  void type(const QString& name, const QString& text) const {
    auto& field = find<QLineEdit>(name);
    field.selectAll();
    QTest::keyClicks(&field, text);
  }

  int64_t step() const { return text("Step").section(' ', 0, 0).remove(',').toLongLong(); }
  void wait_for_steps(int64_t count) const {
    wait_until("more steps", [this, goal = step() + count] { return step() >= goal; });
  }

  /// The value of a row in the timeline's details.
  QString detail(const QString& key) const {
    const QList<QTreeWidgetItem*> rows =
        find<QTreeWidget>("details").findItems(key, Qt::MatchExactly);
    return rows.isEmpty() ? "" : rows.front()->text(1);
  }

 private:
  QWidget& window_;
};

}  // namespace reprise::testing
