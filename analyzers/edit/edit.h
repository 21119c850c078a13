// How the calls of one side of a divergence differ from the other's, and which side strayed.
#pragma once

#include "analyzers/edit/routine.h"
#include "analyzers/model/cause.h"
#include "analyzers/model/strength.h"

namespace ddpdiag {

enum class EditKind : std::uint8_t {
  unknown,  // The sides are at different calls, and nothing shows how they came there.
  skipped,  // The culprits lack a call.
  added,    // They made a call that the others lack.
  turns,    // One side went round a loop less often.
  swapped,  // They made two calls in the other order.
  changed,  // They made another call in its place.
};

// What a `changed` call differs in.
enum class Change : std::uint8_t { arguments, group, model, thread };

// Why one side is taken for the one that strayed.
enum class Reason : std::uint8_t {
  none,       // Nothing tells them apart, so all are named.
  novelty,    // It stopped first, or made a call that the other never has.
  habit,      // The other side made the call that was due.
  majority,   // Its ranks are fewer.
  setting,    // It alone was given another value for an argument that the call depends on.
  witnesses,  // Ranks of other groups did as the other side did.
  routine,    // It did what no rank had done at that point before, and the other side did as ever.
};

struct Strays {
  RankSet ranks;
  Reason reason = Reason::none;
  RankSet witnesses;

  [[nodiscard]] Strength strength() const {
    return reason >= Reason::majority ? Strength::majority : Strength::hint;
  }
};

struct Edit {
  std::optional<Cause> cause;
  EditKind kind = EditKind::unknown;
  Change change = Change::arguments;
  // Each side with its first call after the last one that they had in common. The maker's is the
  // call that the lacker left out. Where none was, the maker is the side to speak of.
  RankClass maker;
  RankClass lacker;
  Stack site;  // Of the edited call.
  OpKind operation = OpKind::unknown;
  Stack last_common;
  bool is_direct = false;     // The calls that they made just before are from one place too.
  std::uint64_t earlier = 0;  // How often the lacker had made that call before.
  bool is_alone = false;      // No rank but the makers has ever made it.
  bool is_unguarded = false;  // Nothing in the user's code leads past its line.
  bool is_step = false;       // What the lacker lacks is a training step.
  std::vector<Frame> loops;   // With `turns`, those that it left, if their source is known.

  // The sides ran on after they parted, with the wrong calls paired.
  bool has_drifted = false;
  std::uint64_t surplus = 0;    // How many more of the edited calls the maker has made.
  std::uint64_t first_seq = 0;  // Of the first wrong pair. 0 if unknown.

  Strays strays;

  [[nodiscard]] bool is_omission() const {
    return kind == EditKind::skipped || kind == EditKind::added || kind == EditKind::turns;
  }
  [[nodiscard]] bool blames(const RankClass& side) const {
    return strays.ranks.contains(side.member->rank);
  }
  // The side to speak of, and the one that it is compared with.
  [[nodiscard]] const RankClass& culprit() const { return blames(maker) ? maker : lacker; }
  [[nodiscard]] const RankClass& peer() const { return blames(maker) ? lacker : maker; }
};

// Without the strays. Nothing if one of the ranks is only behind the other.
std::optional<Edit> read_edit(const Job& job, Routines& routines, const Divergence& divergence);

// With them.
Edit edit_of(const Job& job, const Divergence& divergence);

}  // namespace ddpdiag
