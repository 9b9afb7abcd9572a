#include "window/host_row.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QLabel>
#include <QLineEdit>
#include <QSettings>

#include "common/text.h"

namespace reprise::ui {
namespace {

/// The program and the prefix of each host.
QVariantMap known_hosts() { return QSettings().value("hosts").toMap(); }

}  // namespace

remote::Host remembered_host(const std::string& name) {
  const QStringList known = known_hosts().value(to_qt(name)).toStringList();
  return {name, known.value(0).toStdString(), known.value(1).toStdString()};
}

HostRow::HostRow() : name_(new QComboBox), program_(new QLineEdit), prefix_(new QLineEdit) {
  name_->setEditable(true);
  name_->setInsertPolicy(QComboBox::NoInsert);
  name_->addItem("");
  name_->addItems(known_hosts().keys());
  name_->lineEdit()->setObjectName("host");
  name_->lineEdit()->setPlaceholderText("this machine, or user@host");
  name_->setToolTip("A server that ssh reaches without a password. Paths are then the server's.");
  program_->setObjectName("hostProgram");
  program_->setPlaceholderText("reprise");
  program_->setToolTip("Where reprise is on the server, if not on its PATH");
  prefix_->setPlaceholderText("such as srun --gpus 1");
  prefix_->setToolTip("Shell words that go before the program");

  auto* more = new QWidget;
  auto* inner = new QHBoxLayout(more);
  inner->setContentsMargins(0, 0, 0, 0);
  inner->addWidget(plain_label("Program"));
  inner->addWidget(program_);
  inner->addWidget(plain_label("Prefix"));
  inner->addWidget(prefix_);
  more->hide();
  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(0, 0, 0, 0);
  row->addWidget(form_label("Run on"));
  row->addWidget(name_, 1);
  row->addWidget(more, 2);
  connect(name_, &QComboBox::currentTextChanged, this, [this, more] {
    const remote::Host known = remembered_host(host().name);
    more->setVisible(!known.name.empty());
    if (known_hosts().contains(to_qt(known.name))) {
      program_->setText(to_qt(known.program));
      prefix_->setText(to_qt(known.prefix));
    }
    emit changed();
  });
}

remote::Host HostRow::host() const {
  const auto typed = [](const QLineEdit* field) { return field->text().trimmed().toStdString(); };
  return {typed(name_->lineEdit()), typed(program_), typed(prefix_)};
}

void HostRow::set_host(const std::string& name) { name_->setCurrentText(to_qt(name)); }

void HostRow::remember() const {
  const auto [name, program, prefix] = host();
  if (name.empty()) return;
  QVariantMap hosts = known_hosts();
  hosts[to_qt(name)] = QStringList{to_qt(program), to_qt(prefix)};
  QSettings().setValue("hosts", hosts);
}

}  // namespace reprise::ui
