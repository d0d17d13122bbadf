// Gravitational forces among n bodies in all, passed round a ring (strong scaling). Usage: nbody N
//
// True scaling: forces n**2/p; the ring takes p messages a rank, which is inherent and reported as a hazard.
// -DPLANT_FAULT: rank 0 alone computes the potential energy, n**2 work for which all the others wait.
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace nbody {

constexpr int kRounds = 3;
constexpr double kSoftening = 1e-2;

struct Body {
  double x = 0, y = 0, z = 0, mass = 0;  // a massless body pads the last block
};

struct Force {
  double x = 0, y = 0, z = 0;
};

Body body_number(int index, int n) {
  return {std::sin(1.1 * index), std::cos(2.3 * index), std::sin(0.7 * index + 1), index < n ? 1.0 / n : 0};
}

inline double inverse_distance(const Body &a, const Body &b) {
  double x = b.x - a.x, y = b.y - a.y, z = b.z - a.z;
  return 1 / std::sqrt(x * x + y * y + z * z + kSoftening);
}

inline void attract(const Body &body, const Body &other, Force &force) {
  double inverse = inverse_distance(body, other), pull = other.mass * inverse * inverse * inverse;
  force.x += pull * (other.x - body.x);
  force.y += pull * (other.y - body.y);
  force.z += pull * (other.z - body.z);
}

class Ring {
 public:
  Ring(int n, int rank, int ranks) : n_(n), rank_(rank), ranks_(ranks), own_((n + ranks - 1) / ranks) {
    for (int i = 0; i < block(); i++) own_[i] = body_number(rank * block() + i, n);
  }

  int block() const { return static_cast<int>(own_.size()); }

  // Leaves each body's force in `forces`, and returns the potential energy of the whole system.
  double evaluate(std::vector<Force> &forces) const {
    std::vector<Body> passing(own_.size());
    for (int i = 0; i < block(); i++) {
      passing[i] = own_[i];
      forces[i] = Force();
    }
    double energy = 0;
    for (int hop = 0; hop < ranks_; hop++) {
      accumulate(passing, forces);
#ifndef PLANT_FAULT
      energy += potential(own_, passing);
#endif
      MPI_Sendrecv_replace(passing.data(), 4 * block(), MPI_DOUBLE, (rank_ + 1) % ranks_, 0,
                           (rank_ + ranks_ - 1) % ranks_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
#ifdef PLANT_FAULT
    std::vector<Body> everyone(own_.size() * ranks_);
    MPI_Gather(own_.data(), 4 * block(), MPI_DOUBLE, everyone.data(), 4 * block(), MPI_DOUBLE, 0, MPI_COMM_WORLD);
    if (rank_ == 0) energy = potential(everyone, everyone);
#endif
    MPI_Allreduce(MPI_IN_PLACE, &energy, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return energy;
  }

  // Compares this rank's first force with a direct sum over all bodies.
  bool verify(const std::vector<Force> &forces) const {
    Force exact;
    for (int other = 0; other < n_; other++) attract(own_[0], body_number(other, n_), exact);
    double error = std::abs(exact.x - forces[0].x) + std::abs(exact.y - forces[0].y) + std::abs(exact.z - forces[0].z);
    int correct = error < 1e-9;
    MPI_Allreduce(MPI_IN_PLACE, &correct, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return correct;
  }

 private:
  void accumulate(const std::vector<Body> &others, std::vector<Force> &forces) const {
    for (int i = 0; i < block(); i++)
      for (const Body &other : others) attract(own_[i], other, forces[i]);
  }

  static double potential(const std::vector<Body> &bodies, const std::vector<Body> &others) {
    double energy = 0;
    for (const Body &body : bodies)
      for (const Body &other : others) energy -= 0.5 * body.mass * other.mass * inverse_distance(body, other);
    return energy;
  }

  int n_, rank_, ranks_;
  std::vector<Body> own_;
};

}  // namespace nbody

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = argc > 1 ? std::atoi(argv[1]) : 512, rank, ranks;
  if (n < 1) {
    std::fprintf(stderr, "usage: nbody N, with N at least 1\n");
    return MPI_Abort(MPI_COMM_WORLD, 2);
  }
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  nbody::Ring ring(n, rank, ranks);
  std::vector<nbody::Force> forces(ring.block());
  double energy = 0;
  for (int round = 0; round < nbody::kRounds; round++) energy = ring.evaluate(forces);
  bool correct = ring.verify(forces);
  if (rank == 0) std::printf("energy %.8g: %s\n", energy, correct ? "correct" : "WRONG");
  MPI_Finalize();
  return !correct;
}
