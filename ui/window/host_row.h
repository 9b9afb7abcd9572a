#pragma once

#include <QWidget>

#include "remote/address.h"

class QComboBox;
class QLineEdit;

namespace reprise::ui {

/// With the program and the prefix that were last used for it.
remote::Host remembered_host(const std::string& name);

/// Where a new run is to train.
class HostRow : public QWidget {
  Q_OBJECT

 public:
  HostRow();

  /// Its name is empty for this machine.
  remote::Host host() const;
  void set_host(const std::string& name);
  void remember() const;

 signals:
  void changed();

 private:
  QComboBox* name_;
  QLineEdit* program_;
  QLineEdit* prefix_;
};

}  // namespace reprise::ui
