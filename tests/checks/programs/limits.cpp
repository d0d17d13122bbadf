// Each function breaks on many ranks. With -DMENDED none does.
#include <mpi.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <string>
#include <vector>

#ifdef MENDED
#define EITHER(broken, sound) sound
#else
#define EITHER(broken, sound) broken
#endif

static volatile long sink;

class Mesh {
 public:
  explicit Mesh(int cells) : cells_(cells) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
  }

  void number() const {
    std::vector<long> ids(cells_);
    for (int i = 0; i < cells_; i++) ids[i] = first() + i;
    sink = ids.back();
  }

  void traffic() const {
    std::vector<std::vector<int>> sent(EITHER(ranks_, 2), std::vector<int>(ranks_));
    MPI_Bcast(sent[0].data(), 1, MPI_INT, 0, MPI_COMM_WORLD);
  }

  void sizes() const {
#ifdef MENDED
    std::vector<int> all(ranks_);
#else
    std::array<int, 2048> all;
#endif
    MPI_Allgather(&cells_, 1, MPI_INT, all.data(), 1, MPI_INT, MPI_COMM_WORLD);
  }

  void displacements() const {
    int mine = EITHER(cells_ / 4, 1);
    std::vector<char> part(mine), all(static_cast<size_t>(mine) * EITHER(8, ranks_));
    std::vector<int> counts(ranks_), offsets(ranks_);
    MPI_Allgather(&mine, 1, MPI_INT, counts.data(), 1, MPI_INT, MPI_COMM_WORLD);
    std::partial_sum(counts.begin(), counts.end() - 1, offsets.begin() + 1);
    MPI_Gatherv(part.data(), mine, MPI_CHAR, all.data(), counts.data(), offsets.data(), MPI_CHAR, 0,
                MPI_COMM_WORLD);
  }

  void report() const {
    std::vector<int> got(ranks_);
    std::vector<MPI_Request> requests;
    for (int r = 1; rank_ == 0 && r < EITHER(ranks_, 2); r++) {
      requests.emplace_back();
      MPI_Irecv(&got[r], 1, MPI_INT, r, 0, MPI_COMM_WORLD, &requests.back());
    }
    if (EITHER(rank_ > 0, rank_ == 1)) MPI_Send(&cells_, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
  }

  void log(const std::string& folder) const {
    if (EITHER(true, rank_ == 0)) std::ofstream(folder + "/log." + std::to_string(rank_)) << cells_;
    MPI_Barrier(MPI_COMM_WORLD);
  }

 private:
  EITHER(int, long) first() const { return EITHER(rank_, long{rank_}) * cells_; }

  int cells_, rank_, ranks_;
};

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int n = std::atoi(argv[1]);
  Mesh mesh(n);
  mesh.number();
  mesh.traffic();
  mesh.sizes();
  mesh.displacements();
  mesh.report();
  mesh.log(argv[2]);
  MPI_Finalize();
}
