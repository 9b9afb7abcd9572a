#pragma once

#include <QWidget>

#include "remote/address.h"
#include "run/engine.h"

namespace reprise::ui {

class Banner;
class HostRow;
class RunForm;

/// Presets that start with one click, and the form for any other run.
class NewRunPage : public QWidget {
  Q_OBJECT

 public:
  explicit NewRunPage(std::shared_ptr<run::Engine> engine);

  void fill(const run::Settings& settings);
  void set_host(const std::string& name);
  void show_problem(const QString& message);

 signals:
  void start_wanted(const run::Settings& settings, const remote::Host& host);
  void sample_wanted();

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  QLayout* make_presets();
  void start(const std::function<run::Settings()>& settings);

  HostRow* host_;
  RunForm* form_;
  Banner* problem_;
};

}  // namespace reprise::ui
