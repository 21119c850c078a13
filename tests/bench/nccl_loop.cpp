// Runs the loops without Python. For each line "floor|nccl|group TURNS" on stdin it prints the time
// of a turn.
#include <iostream>
#include <string>

extern "C" {
void start_counting();
void stop_counting();
double floor_loop(long turns);
double nccl_loop(long turns);
double group_loop(long turns);
}

int main() {
  std::string name;
  for (long turns = 0; std::cin >> name >> turns;) {
    start_counting();
    const double time = (name == "floor"  ? floor_loop
                         : name == "nccl" ? nccl_loop
                                          : group_loop)(turns);
    stop_counting();
    std::cout << time << std::endl;
  }
}
