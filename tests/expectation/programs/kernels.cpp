// Whole kernels, written as in applications.
// bind n=config.n
#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <iostream>
#include <numeric>
#include <sstream>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

static double sink;
struct Config {
  std::string output = "out";
  int n = 32;
  double tolerance = 1e-6;
};
struct Range { long begin, end; long size() const { return end - begin; } };
class World {
 public:
  static World &get() { static World instance; return instance; }
  int rank() const { return rank_; }
  int size() const { return size_; }

 private:
  World() { MPI_Comm_rank(MPI_COMM_WORLD, &rank_); MPI_Comm_size(MPI_COMM_WORLD, &size_); }
  int rank_, size_;
};
struct Counting {
  int at;
  int operator*() const { return at; }
  Counting &operator++() { ++at; return *this; }
  bool operator!=(const Counting &other) const { return at != other.at; }
};
struct Indices { int count; Counting begin() const { return {0}; } Counting end() const { return {count}; } };

static Config parse(int argc, char **argv) {
  Config config;
  for (int i = 1; i < argc; i++) {
    std::string word = argv[i];
    if (word == "-o") config.output = argv[++i];
    else if (word == "-t") config.tolerance = std::stod(argv[++i]);
    else std::istringstream(word) >> config.n;
  }
  return config;
}
static Range share(long n) { auto &w = World::get(); return {n * w.rank() / w.size(), n * (w.rank() + 1) / w.size()}; }
static std::pair<int, int> bounds(int n) { int chunk = std::ceil(double(n) / World::get().size()); return {chunk * World::get().rank(), chunk * (World::get().rank() + 1)}; }
static int log_two(int x) { int bits = 0; while (x >>= 1) bits++; return bits; }

// expect own_range: n/p
void own_range(int n) { Range mine = share(n); for (long i = 0; i < mine.size(); i++) sink += i; }
// expect unpacked: n**2/p
void unpacked(int n) { auto [low, high] = bounds(n); for (int i = low; i < high; i++) for (int j = 0; j < n; j++) sink += j; }
// expect tied: n/p
void tied(int n) { int low, high; std::tie(low, high) = bounds(n); for (; low < std::min(high, n); ++low) sink++; }
// expect own_iterator: n**2
void own_iterator(int n) { for (int i : Indices{n}) for (int j : Indices{i}) sink += j; }
// expect transform: n*log2(n)
void transform(int n) {
  std::vector<std::complex<double>> x(n);
  for (int length = 2; length <= n; length <<= 1)
    for (int i = 0; i < n; i += length) for (int j = 0; j < length / 2; j++) x[i + j] += x[i + j + length / 2];
}
// expect by_stages: n*log2(n)
void by_stages(int n) { for (int s = 0, stages = log_two(n); s < stages; s++) for (int i = 0; i < n / 2; i++) sink++; }
// expect by_real_log: log2(p)
void by_real_log() { for (int s = 0; s < std::ceil(std::log2(World::get().size())); s++) sink++; }
// expect factorise: n**3/p
void factorise(int n) {
  int p = World::get().size(), rank = World::get().rank();
  for (int k = 0; k < n; k++) for (int i = k + 1 + rank; i < n; i += p) for (int j = k; j < n; j++) sink++;
}
// expect blocked_lu: n**3
void blocked_lu(int n) {
  for (int k = 0; k < n; k += 32) {
    int width = std::min(32, n - k);
    for (int i = k + width; i < n; i++) for (int j = k + width; j < n; j++) for (int l = 0; l < width; l++) sink++;
  }
}
// expect wavefront: n**2
void wavefront(int n) {
  for (int d = 0; d < 2 * n - 1; d++) for (int i = std::max(0, d - n + 1); i <= std::min(d, n - 1); i++) sink++;
}
// expect interior: n**3/p
void interior(int n) {
  int planes = n / World::get().size() + 2;
  for (int k = 1; k < planes - 1; k++) for (int j = 1; j < n - 1; j++) for (int i = 1; i < n - 1; i++) sink++;
}
// expect red_black: n**2
void red_black(int n) { for (int colour = 0; colour < 2; colour++) for (int i = 0; i < n; i++) for (int j = (i + colour) % 2; j < n; j += 2) sink++; }
// expect levels: n**3
void levels(int n) { for (int l = 0; (n >> l) > 2; l++) { int m = n >> l; for (int i = 0; i < m * m * m; i++) sink++; } }
// expect sieve: n*log2(n) upper
void sieve(int n) { std::vector<char> crossed(n); for (int i = 2; i * i < n; i++) if (!crossed[i]) for (int j = i * i; j < n; j += i) crossed[j] = 1; }
// expect bitonic: n*log2(n)**2
void bitonic(int n) { for (int k = 2; k <= n; k *= 2) for (int j = k >> 1; j > 0; j >>= 1) for (int i = 0; i < n; i++) sink++; }
// expect sift: n*log2(n) upper
void sift(int n) { for (int i = 0; i < n; i++) for (int at = 0; 2 * at + 1 < n; at = 2 * at + 1 + (std::rand() > 99)) if (std::rand() < 9) break; }
// expect chunks: n upper
void chunks(int n) { for (int left = n; left > 0;) { int now = std::min(left, 64); for (int i = 0; i < now; i++) sink++; left -= now; } }
// expect unrolled: n
void unrolled(int n) { int i = 0; for (; i + 3 < n; i += 4) sink += 4; for (; i < n; i++) sink++; }
// expect rest_only: 1
void rest_only(int n) { for (int i = n & ~3; i < n; i++) sink++; }
// expect by_power: n**(3/2)
void by_power(int n) { for (long i = 0; i < std::pow(n, 1.5); i++) sink++; }
// expect neighbours: p
void neighbours() { for (int r = World::get().rank() + 1; r < World::get().size(); r++) sink++; }
// expect all_pairs: p**2
void all_pairs() { int p = World::get().size(); for (int a = 0; a < p; a++) for (int b = 0; b < p; b++) if (a != b) sink++; }
// expect round_the_ring: p upper
void round_the_ring() { int p = World::get().size(), rank = World::get().rank(); for (int r = (rank + 1) % p; r != rank; r = (r + 1) % p) sink++; }
// expect tree_reduce: log2(p) upper
void tree_reduce() { for (int step = 1; step < World::get().size(); step *= 2) if (World::get().rank() % (2 * step)) break; }
// expect displacements: n/p + p
void displacements(int n) {
  int p = World::get().size(), rank = World::get().rank();
  std::vector<int> counts(p, n / p);
  for (int i = 0; i < counts[rank]; i++) sink++;
}
// expect each: n
// expect each/each::(lambda)::operator(): n**2
void each(int n) { std::vector<int> v(n); std::for_each(v.begin(), v.end(), [&](int) { sink += std::count(v.begin(), v.end(), 3); }); }
// expect first_used_in_a_loop: n*p
void first_used_in_a_loop(int n) {
  for (int i = 0; i < n; i++) { static const int p = World::get().size(); for (int r = 0; r < p; r++) sink++; }
}
// expect text: n
void text(int n) { std::string s; for (int i = 0; i < n; i++) s += 'x'; std::cout << s.empty(); }
// expect iterate: n upper
void iterate(int n, double tolerance) { double r = 1; for (int it = 0; it < 500 && r > tolerance; it++) { for (int i = 0; i < n; i++) sink++; r = std::sin(r) / 2; } }
// expect until_converged: unknown
void until_converged(double tolerance) { for (double r = 1; r > tolerance;) r = std::sin(r) / 2; }
// expect erased: n
void erased(int n) { std::vector<int> v(n); v.erase(std::remove(v.begin(), v.end(), 3), v.end()); for (int x : v) sink += x; }

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  try {
    const Config config = parse(argc, argv);
    if (config.n < 8) throw std::runtime_error("too small");
    if (World::get().rank() == 0) std::cout << "n = " << config.n << ", to " << config.output << std::endl;
    const int n = config.n;
    own_range(n), unpacked(n), tied(n), own_iterator(n), transform(n), by_stages(n), by_real_log(), factorise(n);
    blocked_lu(n), wavefront(n), interior(n), red_black(n), levels(n), sieve(n), bitonic(n), sift(n), chunks(n);
    unrolled(n), rest_only(n), by_power(n), neighbours(), all_pairs(), round_the_ring(), tree_reduce();
    displacements(n), each(n), first_used_in_a_loop(n), text(n), iterate(n, config.tolerance), until_converged(config.tolerance), erased(n);
  } catch (const std::exception &error) {
    std::cerr << error.what() << "\n";
    return MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return MPI_Finalize();
}
