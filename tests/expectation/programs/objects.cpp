// Classes, containers, iterators, templates and virtual calls.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <functional>
#include <list>
#include <vector>

static volatile long work;
using Vector = std::vector<double>;

namespace grid {
class Field {
 public:
  // expect grid::Field::Field: n**2/p
  Field(int rows, int columns) : name_("field"), rows_(rows), columns_(columns), values_(rows * columns) {}
  int rows() const { return rows_; }
  // expect grid::Field::sweep: n**2/p
  void sweep() { for (int i = 0; i < rows(); i++) for (int j = 0; j < columns_; j++) values_[i * columns_ + j] += 1; }
  // expect grid::Field::total: n**2/p
  double total() const { double sum = 0; for (double value : values_) sum += value; return sum; }

 private:
  std::string name_;
  int rows_, columns_;
  Vector values_;
};
}  // namespace grid

struct Kernel {
  virtual ~Kernel() = default;
  virtual void apply(int n) const = 0;
};
struct Linear : Kernel { void apply(int n) const override { for (int i = 0; i < n; i++) work = work + 1; } };
struct Quadratic : Kernel { void apply(int n) const override { for (int i = 0; i < n * n; i++) work = work + 1; } };
// expect dispatch/Quadratic::apply: n**3
void dispatch(const Kernel &kernel, int n) { for (int i = 0; i < n; i++) kernel.apply(n); }
// expect owned/Linear::apply: n
void owned(int n) { std::unique_ptr<Kernel> kernel = std::make_unique<Linear>(); kernel->apply(n); }
// expect shared/Linear::apply: n
void shared(int n) { std::shared_ptr<Kernel> kernel = std::make_shared<Linear>(); kernel->apply(n); }

// expect by_size: n
void by_size(const Vector &v) { for (size_t i = 0; i < v.size(); i++) work = work + 1; }
// expect iterator_pairs: n**2
void iterator_pairs(const Vector &v) { for (auto a = v.begin(); a != v.end(); ++a) for (auto b = a + 1; b != v.end(); ++b) work = work + 1; }
// expect reversed: n
void reversed(const Vector &v) { for (auto it = v.rbegin(); it != v.rend(); ++it) work = work + 1; }
// expect resized/by_size: n**2
void resized(int n) { Vector v(3); v.resize(n * n); by_size(v); }
// expect shrunk/by_size: 1
void shrunk(int n) { Vector v(n); v.resize(4); by_size(v); }
// expect cleared/by_size: 1
void cleared(int n) { Vector v(n); v.clear(); by_size(v); }
// expect assigned/by_size: n
void assigned(int n) { Vector v; v.assign(n, 1.0); by_size(v); }
// expect pushed/by_size: n**2
void pushed(int n) { Vector v; for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) v.push_back(j); by_size(v); }
// expect reserved/by_size: n
void reserved(int n) { Vector v; v.reserve(n * n); for (int i = 0; i < n; i++) v.emplace_back(i); by_size(v); }
// expect filtered/by_size: n upper
void filtered(const Vector &all) { Vector v; for (double x : all) if (x > 0.5) v.push_back(x); by_size(v); }
// expect copied/by_size: n
void copied(const Vector &v) { Vector copy = v; by_size(copy); }
// expect copy_assigned/by_size: n
void copy_assigned(const Vector &v) { Vector copy; copy = v; by_size(copy); }
// expect appended/by_size: n
void appended(const Vector &v) { Vector all; all.insert(all.end(), v.begin(), v.end()); by_size(all); }
static Vector make(int n) { return Vector(n, 2.0); }
// expect returned/by_size: n
void returned(int n) { Vector v; v = make(n); by_size(v); }
// expect stepped/by_size: n**2
void stepped(int n) { Vector now(n), next(n); for (int t = 0; t < n; t++) { by_size(now); now.swap(next); } }
// expect drained: n
void drained(Vector v) { while (!v.empty()) v.pop_back(); }
// expect matrix: n**2
void matrix(int n) {
  std::vector<Vector> rows(n, Vector(n));
  for (size_t i = 0; i < rows.size(); i++) for (size_t j = 0; j < rows[i].size(); j++) work = work + 1;
}
// expect row_by_row: n**2
void row_by_row(const std::vector<Vector> &rows) { for (const Vector &row : rows) for (double x : row) work = x; }
// expect ragged/row_by_row: unknown
void ragged(int n) { std::vector<Vector> rows(n, Vector(1)); rows[std::rand() % n].resize(n); row_by_row(rows); }
// expect triangular/row_by_row: n**2
void triangular(int n) { std::vector<Vector> rows; for (int i = 0; i < n; i++) rows.emplace_back(i + 1); row_by_row(rows); }
// expect through_a_container: n upper
void through_a_container(int n) {
  int bound = 1;
  std::vector<int *> pointers(0);
  pointers.push_back(&bound);
  *pointers[0] = n;
  for (int i = 0; i < bound; i++) work = i;
}
// expect pipeline/Linear::apply: n
// expect pipeline/Quadratic::apply: n**2
void pipeline(int n) {
  std::vector<std::unique_ptr<Kernel>> stages;
  stages.push_back(std::make_unique<Linear>());
  stages.push_back(std::make_unique<Quadratic>());
  stages[0]->apply(n), stages[1]->apply(n);
}
// expect fixed_array: n
void fixed_array(int n) { std::array<int, 2> extents{n, 3}; for (int i = 0; i < extents[0] * extents[1]; i++) work = work + 1; }
// expect algorithms: n
void algorithms(Vector &v) { std::iota(v.begin(), v.end(), 0); std::reverse(v.begin(), v.end()); work = std::accumulate(v.begin(), v.end(), 0L); }
// expect sorted: n*log2(n)
void sorted(Vector &v) { std::sort(v.begin(), v.end(), [](double a, double b) { return a < b; }); }
// expect looked_up: n*log2(n)
void looked_up(const Vector &v) { for (double x : v) work = *std::lower_bound(v.begin(), v.end(), x); }
// expect with_min: n/p
void with_min(int n, int p) { for (int i = 0; i < std::min(n, std::max(1, n / p)); i++) work = work + 1; }
// expect captured/repeat<int>: n**2
template <class T> void repeat(T count) { for (T i = 0; i < count; i++) work = work + 1; }
void captured(int n) { int m = 0; auto set = [&] { m = n * n; }; set(); repeat(m); }
// expect type_erased/type_erased::(lambda)::operator()/repeat<long>: n**2
void type_erased(int n) { std::function<void()> body = [n] { repeat(long(n)); }; for (int i = 0; i < n; i++) body(); }
// expect checked: n
void checked(const Vector &v) {
  if (v.empty()) throw std::invalid_argument("empty");
  for (size_t i = 0; i < v.size(); i++) work = v.at(i);
}
// expect leaves_by_throwing: unknown
void leaves_by_throwing(const Vector &v) { try { for (double x : v) if (x > 3) throw 1; } catch (int) {} }
// expect threads: n**2
void threads(int n) {
#pragma omp parallel for
  for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) work = j;
}
// expect dynamic_threads: n**2
void dynamic_threads(int n) {
  long sum = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : sum)
  for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) sum += j;
  work = sum;
}
// expect collapsed_threads: n**2 upper
void collapsed_threads(int n) {
#pragma omp parallel for collapse(2) schedule(static, 4)
  for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) work = j;
}
// expect distinct: n*log2(n) upper
void distinct(const Vector &v) { std::map<double, int> seen; for (double x : v) seen[x]++; }
// expect listed: unknown
void listed(int n) { std::list<int> items(n); for (int item : items) work = item; }

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int p;
  MPI_Comm_size(MPI_COMM_WORLD, &p);
  const int n = argc > 1 ? std::stoi(argv[1]) : 64;
  grid::Field field(n / p, n);
  field.sweep(), field.total();
  Vector v(n);
  dispatch(Quadratic(), n), owned(n), shared(n), by_size(v), iterator_pairs(v), reversed(v), resized(n), shrunk(n);
  cleared(n), assigned(n), pushed(n), reserved(n), copied(v), copy_assigned(v), appended(v), returned(n), stepped(n);
  drained(v), matrix(n), fixed_array(n), algorithms(v), filtered(v), sorted(v), looked_up(v), with_min(n, p);
  captured(n), type_erased(n), checked(v), threads(n), dynamic_threads(n);
  row_by_row(std::vector<Vector>(n, v)), through_a_container(n), pipeline(n), ragged(n), triangular(n);
  collapsed_threads(n), distinct(v), listed(n), leaves_by_throwing(v);
  return MPI_Finalize();
}
