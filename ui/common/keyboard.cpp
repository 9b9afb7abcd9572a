#include "common/keyboard.h"

#include <QAbstractButton>
#include <QApplication>
#include <QKeyEvent>
#include <QPainter>
#include <QPointer>

#include "common/colors.h"

namespace reprise::ui {
namespace {

bool keys_came_last = false;

class FocusRing final : public QWidget {
 public:
  explicit FocusRing(QWidget* around) : QWidget(around) {
    setObjectName("focusRing");
    setAttribute(Qt::WA_TransparentForMouseEvents);
    resize(around->size());
    show();
  }

 private:
  void paintEvent(QPaintEvent* /*event*/) override {
    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(QPen(Colors(QApplication::palette()).accent, 2));
    painter.drawRoundedRect(rect().adjusted(1, 1, -1, -1), 2, 2);
  }
};

class KeyboardFilter final : public QObject {
 public:
  KeyboardFilter() : QObject(qApp) {
    qApp->installEventFilter(this);
    connect(qApp, &QApplication::focusChanged, this, &KeyboardFilter::move_ring);
  }

 private:
  bool eventFilter(QObject* receiver, QEvent* event) override {
    switch (event->type()) {
      case QEvent::Resize:
        if (ring_ && receiver == ring_->parent()) ring_->resize(ring_->parentWidget()->size());
        return false;
      case QEvent::MouseButtonPress:
        set_typing(false);
        return false;
      case QEvent::KeyPress:
        return take_key(receiver, *static_cast<QKeyEvent*>(event));
      case QEvent::Shortcut:
        set_typing(true);
        return false;
      default:
        return false;
    }
  }

  bool take_key(QObject* receiver, const QKeyEvent& key) {
    // These also go with the wheel and with a drag.
    if (key.key() != Qt::Key_Shift && key.key() != Qt::Key_Control) set_typing(true);
    auto* button = qobject_cast<QAbstractButton*>(receiver);
    if (!button || (key.key() != Qt::Key_Return && key.key() != Qt::Key_Enter)) return false;
    if (!key.isAutoRepeat()) button->click();
    return true;
  }

  void set_typing(bool is_typing) {
    if (std::exchange(keys_came_last, is_typing) != is_typing) move_ring();
  }

  void move_ring() {
    if (ring_) {
      ring_->hide();
      ring_->deleteLater();
    }
    QWidget* focus = QApplication::focusWidget();
    // Menus have marks of their own, and a page that holds the focus for lack of a field needs
    // none.
    const bool shows = keys_came_last && focus && (focus->focusPolicy() & Qt::TabFocus) != 0 &&
                       focus->window()->windowType() != Qt::Popup;
    ring_ = shows ? new FocusRing(focus) : nullptr;
  }

  QPointer<QWidget> ring_;
};

}  // namespace

void serve_keyboard() { new KeyboardFilter; }

bool is_using_keyboard() { return keys_came_last; }

}  // namespace reprise::ui
