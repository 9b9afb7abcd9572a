#include <netinet/in.h>
#include <nlohmann/json.hpp>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "support/support.h"

namespace reprise::testing {
namespace {

/// Answers one request on loopback.
class OneShotServer {
 public:
  explicit OneShotServer(const std::string& body)
      : listener_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* any = reinterpret_cast<sockaddr*>(&address);
    EXPECT_EQ(::bind(listener_, any, size) | ::listen(listener_, 1) |
                  ::getsockname(listener_, any, &size),
              0);
    url = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    answering_ = std::jthread([this, body] {
      const int client = ::accept(listener_, nullptr, nullptr);
      request.resize(4096);
      request.resize(std::max<ssize_t>(::read(client, request.data(), request.size()), 0));
      const std::string answer =
          "HTTP/1.1 200 OK\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body;
      ::send(client, answer.data(), answer.size(), MSG_NOSIGNAL);
      ::close(client);
    });
  }

  /// Further requests are refused.
  void stop() {
    ::shutdown(listener_, SHUT_RDWR);
    answering_.join();
    ::close(listener_);
  }

  std::string url;
  std::string request;

 private:
  int listener_;
  std::jthread answering_;
};

class DetectorCommands : public ::testing::Test {
 protected:
  Process::Result train(const std::string& out, const std::vector<std::string>& more = {}) const {
    std::vector<std::string> words = {
        "train",     "--model", "yolo9-t", "--data", "builtin:shapes", "--image-size", "64",
        "--batch",   "2",       "--steps", "2",      "--device",       "cpu",          "--out",
        folder / out};
    words.insert(words.end(), more.begin(), more.end());
    return run_reprise(words);
  }

  TempFolder folder;
  std::string run = folder / "run";
};

TEST_F(DetectorCommands, DescribeTrainEvaluateAndPredict) {
  const auto data = nlohmann::json::parse(run_reprise({"data", "builtin:shapes", "--json"}).out);
  EXPECT_EQ(data.at("splits").at("train").at("images"), 400);
  EXPECT_EQ(data.at("classes").size(), 3);
  ASSERT_EQ(train("run").status, 0);
  EXPECT_TRUE(nlohmann::json::parse(run_reprise({"eval", run, "--json"}).out)
                  .at("metrics")
                  .contains("map50_95/circle"));
  EXPECT_THAT(run_reprise({"eval", run, "--split", "test"}).err,
              ::testing::HasSubstr("no split 'test'"));

  const std::filesystem::path shapes =
      std::filesystem::path(std::getenv("XDG_CACHE_HOME")) / "reprise/shapes-1";
  copy(shapes / "val", folder / "held-out");
  copy(shapes / "classes.txt", folder / "held-out");
  EXPECT_THAT(run_reprise({"eval", run, "--data", folder / "held-out"}).out,
              ::testing::StartsWith("48 images"));

  const std::string image = shapes / "val/400.jpg";
  ASSERT_EQ(
      run_reprise({"predict", run, image, "--confidence", "0", "--out", folder / "drawn"}).status,
      0);
  EXPECT_EQ(nlohmann::json::parse(read_file(folder / "drawn/predictions.json")).at(0).at("width"),
            256);
  EXPECT_TRUE(exists(folder / "drawn/400.jpg.boxes.jpg"));
  EXPECT_EQ(run_reprise({"predict", run, folder.write("notes.jpg", "text")}).status, 2);
}

TEST_F(DetectorCommands, PublishedWeightsAreFetchedOnceAndOfflineIsExplained) {
  ASSERT_EQ(train("run").status, 0);
  ASSERT_EQ(run_reprise({"export", run}).status, 0);
  OneShotServer hub(read_file(run + "/model.pt"));
  ::setenv("HF_ENDPOINT", hub.url.c_str(), 1);
  ::setenv("no_proxy", "127.0.0.1", 1);
  EXPECT_EQ(train("tuned", {"--weights", "hub:coco"}).status, 0);
  hub.stop();
  EXPECT_THAT(hub.request,
              ::testing::StartsWith("GET /LibreYOLO/LibreYOLO9t/resolve/main/LibreYOLO9t.pt "));
  EXPECT_EQ(train("cached", {"--weights", "hub:coco"}).status, 0);
  const Process::Result offline = train("offline", {"--weights", "hub:coco", "--model", "yolo9-s"});
  EXPECT_EQ(offline.status, 2);
  EXPECT_THAT(offline.err, ::testing::HasSubstr("start from scratch"));
}

TEST_F(DetectorCommands, RfdetrFetchesItsWeightsAndItsBackboneByName) {
  for (const auto& [weights, request] : std::map<std::string, std::string>{
           {"hub:coco", "GET /LibreYOLO/LibreRFDETRn/resolve/main/LibreRFDETRn.pt "},
           {"hub:facebook/dinov2-small",
            "GET /facebook/dinov2-small/resolve/main/model.safetensors "}}) {
    OneShotServer hub("no weights");
    ::setenv("HF_ENDPOINT", hub.url.c_str(), 1);
    ::setenv("no_proxy", "127.0.0.1", 1);
    const Process::Result refused = train("run", {"--model", "rfdetr-n", "--weights", weights});
    hub.stop();
    EXPECT_THAT(hub.request, ::testing::StartsWith(request));
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, ::testing::HasSubstr("not a safetensors file"));
  }
}

}  // namespace
}  // namespace reprise::testing
