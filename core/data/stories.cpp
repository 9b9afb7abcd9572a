#include "data/stories.h"

#include <fmt/format.h>

#include <vector>

#include "data/shuffle.h"

namespace reprise::data {

std::string generate_stories() {
  using Words = std::vector<std::string_view>;
  const Words animals = {"fox",  "heron", "badger", "beaver", "wren",
                         "hare", "toad",  "crow",   "mole"};
  const Words moods = {"patient", "clever", "sleepy", "proud", "gentle", "hungry", "young", "shy"};
  const Words places = {"mill", "river", "orchard", "bridge", "harbour", "meadow", "tower", "well"};
  const Words things = {"lantern", "key", "map", "bell", "basket", "feather", "coin", "ladder"};
  const Words times = {"One morning", "At dusk", "In winter", "After the rain", "Long ago"};
  const std::vector<Words> beats = {
      {"{time}, a {mood} {hero} lived by the {place}. ",
       "{time}, a {mood} {hero} walked to the {place}. ",
       "{time}, there was a {hero} who loved the {place}. "},
      {"The {hero} had lost a {thing} and could not sleep. ",
       "There the {hero} found a {thing} under a stone. ", "All the {hero} wanted was a {thing}. "},
      {"\"Have you seen a {thing}?\" the {hero} asked a {mood} {friend}. ",
       "A {mood} {friend} came by and asked about the {thing}. ",
       "\"I know where it belongs,\" said a {mood} {friend}. "},
      {"They searched the {far} until the moon rose. ",
       "So the {hero} and the {friend} set out for the {far}. ",
       "The way to the {far} was long, but the {friend} sang. "},
      {"At last they carried the {thing} home to the {place}.\n\n",
       "From then on the {hero} shared the {thing} with the {friend}.\n\n",
       "\"Keep the {thing},\" said the {friend}, and the {hero} was glad.\n\n"}};

  Random random(0);
  const auto any = [&](const Words& words) { return words[random.below(words.size())]; };
  std::string text;
  while (text.size() < 1'000'000) {
    const std::array cast = {any(times),  any(animals), any(animals),
                             any(places), any(places),  any(things)};
    for (const Words& beat : beats) {
      const std::string_view sentence = any(beat);
      text += fmt::format(fmt::runtime(sentence), fmt::arg("mood", any(moods)),
                          fmt::arg("time", cast[0]), fmt::arg("hero", cast[1]),
                          fmt::arg("friend", cast[2]), fmt::arg("place", cast[3]),
                          fmt::arg("far", cast[4]), fmt::arg("thing", cast[5]));
    }
  }
  return text;
}

}  // namespace reprise::data
