// A Dim that is not a number is a polynomial with integer coefficients. Its variables, called atoms, are the free
// dimensions, and the quotients, minima and maxima that could not be simplified. Each distinct polynomial is stored
// once for the life of the process, and a Dim holds its code, so that a shape stays a list of integers.
#include "lazuli/device/tensor/dim.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <mutex>
#include <numeric>
#include <vector>

namespace lazuli {
namespace {

constexpr int64_t kTooLarge = Dim::kUndefined;
constexpr size_t kMaxDimText = 1000;
/// Codes are this far apart, so that integer arithmetic on one, which is a mistake, does not give another.
constexpr int64_t kCodeStep = 65537;

struct Atom {
  enum class Kind : uint8_t { kName, kQuotient, kMin, kMax };

  Kind kind = Kind::kName;
  /// It identifies the atom.
  std::string text;
  std::string name;
  Dim a;
  Dim b;
  double lower = 0;
  double upper = INFINITY;
};

/// A product of atoms, in the order of their texts.
using Monomial = std::vector<const Atom*>;

bool has_earlier_text(const Atom* a, const Atom* b) { return a->text < b->text; }

/// The graded lexicographic order, from the highest degree down. It does not depend on the order in which atoms were
/// made, so every process writes the same text.
struct LeadingFirst {
  bool operator()(const Monomial& a, const Monomial& b) const {
    return a.size() != b.size() ? a.size() > b.size() : std::ranges::lexicographical_compare(a, b, has_earlier_text);
  }
};

/// The coefficients, of which none is 0.
using Polynomial = std::map<Monomial, int64_t, LeadingFirst>;

/// Integer arithmetic in which kTooLarge stands for any overflow, and stays.
int64_t checked(bool overflows, int64_t a, int64_t b, int64_t result) {
  const auto is_out = [](int64_t x) { return x <= Dim::kFirstCode || x == kTooLarge; };
  return overflows || is_out(a) || is_out(b) || is_out(result) ? kTooLarge : result;
}

int64_t checked_sum(int64_t a, int64_t b) {
  int64_t result = 0;
  const bool overflows = __builtin_add_overflow(a, b, &result);
  return checked(overflows, a, b, result);
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t result = 0;
  const bool overflows = __builtin_mul_overflow(a, b, &result);
  return checked(overflows, a, b, result);
}

int64_t floor_quotient(int64_t a, int64_t b) {
  if (checked(false, a, b, 0) == kTooLarge) return kTooLarge;
  if (b == 0) return a == 0 ? 0 : kTooLarge;
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

void add_term(Polynomial& sum, const Monomial& monomial, int64_t coefficient) {
  int64_t& total = sum[monomial];
  total = checked_sum(total, coefficient);
  if (total == 0) sum.erase(monomial);
}

/// sum += coefficient * monomial * factor.
void add_product(Polynomial& sum, const Monomial& monomial, int64_t coefficient, const Polynomial& factor) {
  for (const auto& [other, other_coefficient] : factor) {
    Monomial product;
    std::ranges::merge(monomial, other, std::back_inserter(product), has_earlier_text);
    add_term(sum, product, checked_product(coefficient, other_coefficient));
  }
}

std::string text_of(const Polynomial& polynomial) {
  std::string text;
  for (const auto& [monomial, coefficient] : polynomial) {
    if (!text.empty()) text += coefficient < 0 ? " - " : " + ";
    if (text.empty() && coefficient < 0) text += '-';
    const char* separator = "";
    if (std::abs(coefficient) != 1 || monomial.empty()) {
      absl::StrAppend(&text, std::abs(coefficient));
      separator = " * ";
    }
    for (const Atom* atom : monomial) {
      const bool stands_alone = monomial.size() == 1 && (coefficient == 1 || (coefficient == -1 && text != "-"));
      const bool needs_brackets = atom->kind == Atom::Kind::kQuotient && !stands_alone;
      absl::StrAppend(&text, separator, needs_brackets ? "(" : "", atom->text, needs_brackets ? ")" : "");
      separator = " * ";
    }
  }
  return text;
}

struct Expression {
  Polynomial terms;
  std::string text;
};

/// All atoms and polynomials. What it holds never changes or moves, so only finding them takes the lock.
class DimTable {
 public:
  static DimTable& instance() {
    static DimTable& table = *new DimTable;  // It has to outlive the shapes in static objects.
    return table;
  }

  const Atom* intern(const Atom& atom) {
    const std::scoped_lock lock(mutex_);
    return &atoms_.try_emplace(atom.text, atom).first->second;
  }

  Dim intern(Polynomial terms) {
    if (terms.empty()) return 0;
    if (terms.begin()->first.empty()) return terms.begin()->second;
    if (std::ranges::count(terms, kTooLarge, &Polynomial::value_type::second) > 0) return kTooLarge;
    std::string text = text_of(terms);
    if (text.size() > kMaxDimText) return kTooLarge;

    const std::scoped_lock lock(mutex_);
    const auto [entry, is_new] = codes_.try_emplace(text, Dim::kFirstCode - std::ssize(expressions_) * kCodeStep);
    if (is_new) expressions_.push_back({std::move(terms), std::move(text)});
    return entry->second;
  }

  /// Null if `dim` is a number, or no code of this table's.
  const Expression* find(Dim dim) {
    if (dim.is_fixed()) return nullptr;
    const int64_t distance = dim == kBatch ? 0 : Dim::kFirstCode - dim.size();
    const std::scoped_lock lock(mutex_);
    const bool is_code = distance % kCodeStep == 0 && distance / kCodeStep < std::ssize(expressions_);
    return is_code ? &expressions_[distance / kCodeStep] : nullptr;
  }

 private:
  DimTable() {
    expressions_.push_back({{{{intern(Atom{.text = "batch", .name = "batch"})}, 1}}, "batch"});
    codes_["batch"] = kBatch;
  }

  std::mutex mutex_;
  std::map<std::string, Atom> atoms_;
  std::deque<Expression> expressions_;
  std::map<std::string, int64_t> codes_;
};

Polynomial terms_of(Dim dim) {
  if (const Expression* const expression = DimTable::instance().find(dim)) return expression->terms;
  return dim == 0 ? Polynomial() : Polynomial{{{}, checked_sum(dim.size(), 0)}};
}

Dim dim_of(Polynomial terms) { return DimTable::instance().intern(std::move(terms)); }
Dim dim_of(const Atom& atom) { return dim_of(Polynomial{{{DimTable::instance().intern(atom)}, 1}}); }

/// The atom that `dim` is, if it is one.
const Atom* as_atom(Dim dim) {
  const Expression* const expression = DimTable::instance().find(dim);
  if (expression == nullptr || expression->terms.size() != 1) return nullptr;
  const auto& [monomial, coefficient] = *expression->terms.begin();
  return coefficient == 1 && monomial.size() == 1 ? monomial[0] : nullptr;
}

bool is_too_large(Dim dim) {
  return DimTable::instance().find(dim) == nullptr && checked_sum(dim.size(), 0) == kTooLarge;
}

/// Long division, if it leaves nothing.
std::optional<Polynomial> exact_quotient(Polynomial rest, const Polynomial& divisor) {
  const auto& [lead, lead_coefficient] = *divisor.begin();
  Polynomial quotient;
  while (!rest.empty()) {
    const auto [monomial, coefficient] = *rest.begin();
    const bool divides = coefficient % lead_coefficient == 0 && std::ranges::includes(monomial, lead, has_earlier_text);
    if (!divides || coefficient == kTooLarge || quotient.size() > kMaxDimText) return std::nullopt;

    Monomial factor;
    std::ranges::set_difference(monomial, lead, std::back_inserter(factor), has_earlier_text);
    add_term(quotient, factor, coefficient / lead_coefficient);
    add_product(rest, factor, -coefficient / lead_coefficient, divisor);
  }
  return quotient;
}

Dim quotient_atom(Dim a, Dim b) {
  const auto bracketed = [](Dim dim) {
    const bool is_word = dim.is_fixed() || !dim.name().empty();
    return is_word ? dim.to_string() : '(' + dim.to_string() + ')';
  };
  Atom atom = {.kind = Atom::Kind::kQuotient, .text = bracketed(a) + " / " + bracketed(b), .a = a, .b = b};
  if (b.is_fixed()) {
    atom.lower = std::floor(a.lower_bound() / static_cast<double>(b.size()));
    atom.upper = std::floor(a.upper_bound() / static_cast<double>(b.size()));
  } else if (a.lower_bound() < 0 || b.lower_bound() < 0) {
    atom.lower = -INFINITY;
  }
  return dim_of(atom);
}

/// For a `divisor` above 1. Multiples of it are taken out of the quotient, so that (h - 1) / 2 + 1 is (h + 1) / 2.
Dim divided_by_number(Dim dividend, int64_t divisor) {
  Polynomial whole;
  Polynomial rest;
  int64_t common = divisor;
  for (const auto& [monomial, coefficient] : terms_of(dividend)) {
    const int64_t taken = monomial.empty() || coefficient % divisor == 0 ? floor_quotient(coefficient, divisor) : 0;
    add_term(whole, monomial, taken);
    add_term(rest, monomial, checked_sum(coefficient, checked_product(-taken, divisor)));
    if (!monomial.empty()) common = std::gcd(common, coefficient);
  }

  // (k * x + c) / (k * d) is (x + c / k) / d.
  for (auto& [monomial, coefficient] : rest) coefficient = floor_quotient(coefficient, common);
  std::erase_if(rest, [](const auto& term) { return term.second == 0; });
  divisor /= common;
  const int64_t constant = rest.contains({}) ? rest.at({}) : 0;
  const Dim remainder = dim_of(std::move(rest));
  if (remainder.is_fixed()) return dim_of(std::move(whole)) + floor_quotient(remainder.size(), divisor);

  // (x / e + c) / d is (x + c * e) / (e * d).
  const Atom* const inner = as_atom(remainder - constant);
  const bool is_nested = inner != nullptr && inner->kind == Atom::Kind::kQuotient && inner->b.is_fixed();
  return dim_of(std::move(whole)) +
         (is_nested ? (inner->a + inner->b * constant) / (inner->b * divisor) : quotient_atom(remainder, divisor));
}

Dim extremum(Atom::Kind kind, Dim a, Dim b) {
  const bool is_min = kind == Atom::Kind::kMin;
  if (is_too_large(a) || is_too_large(b)) return kTooLarge;
  if (a.is_fixed() && b.is_fixed()) return (a.size() < b.size()) == is_min ? a : b;
  const Dim difference = a - b;
  if (is_too_large(difference)) return kTooLarge;
  if (difference.lower_bound() >= 0) return is_min ? b : a;
  if (difference.upper_bound() <= 0) return is_min ? a : b;

  // min(min(a, b), a) is min(a, b), and max(min(a, b), a) is a.
  for (const auto& [outer, other] : {std::pair(a, b), std::pair(b, a)}) {
    const Atom* const inner = as_atom(outer);
    const bool is_extremum = inner != nullptr && (inner->kind == Atom::Kind::kMin || inner->kind == Atom::Kind::kMax);
    if (is_extremum && (inner->a == other || inner->b == other)) return inner->kind == kind ? outer : other;
  }

  if (a.is_fixed() || (!b.is_fixed() && b.to_string() < a.to_string())) std::swap(a, b);
  const auto pick = [&](double x, double y) { return is_min ? std::min(x, y) : std::max(x, y); };
  return dim_of(Atom{.kind = kind,
                     .text = absl::StrCat(is_min ? "min(" : "max(", a.to_string(), ", ", b.to_string(), ")"),
                     .a = a,
                     .b = b,
                     .lower = pick(a.lower_bound(), b.lower_bound()),
                     .upper = pick(a.upper_bound(), b.upper_bound())});
}

/// Interval arithmetic.
std::pair<double, double> bounds_of(Dim dim) {
  double lower = 0;
  double upper = 0;
  for (const auto& [monomial, coefficient] : terms_of(dim)) {
    auto low = static_cast<double>(coefficient);
    double high = low;
    for (const Atom* atom : monomial) {
      const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
      std::tie(low, high) = std::minmax(
          {times(low, atom->lower), times(low, atom->upper), times(high, atom->lower), times(high, atom->upper)});
    }
    lower += low;
    upper += high;
  }
  return {lower, upper};
}

Dim substituted_atom(const Atom& atom, absl::FunctionRef<Dim(Dim name)> replace) {
  if (atom.kind == Atom::Kind::kName) return replace(Dim(atom.name));
  const Dim a = atom.a.substituted(replace);
  const Dim b = atom.b.substituted(replace);
  return atom.kind == Atom::Kind::kQuotient ? a / b : extremum(atom.kind, a, b);
}

}  // namespace

Dim::Dim(std::string_view name) : size_(kTooLarge) {
  if (name.empty() || name.size() > kMaxDimText) return;
  const auto is_in_word = [](char letter) { return absl::ascii_isalnum(letter) || letter == '_'; };
  const bool is_identifier = std::ranges::all_of(name, is_in_word) && !absl::ascii_isdigit(name[0]);
  const std::string own(name);
  *this =
      dim_of(Atom{.text = is_identifier ? own : '\'' + absl::StrReplaceAll(own, {{"'", "''"}}) + '\'', .name = own});
}

std::string_view Dim::name() const {
  const Atom* const atom = as_atom(*this);
  return atom != nullptr ? std::string_view(atom->name) : std::string_view();
}

std::string Dim::to_string() const {
  const Expression* const expression = DimTable::instance().find(*this);
  return expression != nullptr ? expression->text : std::to_string(size_);
}

void Dim::add_names_to(absl::InlinedVector<Dim, 4>& found) const {
  substituted([&](Dim name) {
    if (std::ranges::count(found, name) == 0) found.push_back(name);
    return 1;
  });
}

bool Dim::depends_on(Dim name) const {
  absl::InlinedVector<Dim, 4> names;
  add_names_to(names);
  return std::ranges::count(names, name) > 0;
}

Dim Dim::substituted(absl::FunctionRef<Dim(Dim name)> replace) const {
  const Expression* const expression = DimTable::instance().find(*this);
  if (expression == nullptr) return *this;
  if (!name().empty()) return replace(*this);

  Dim sum = 0;
  for (const auto& [monomial, coefficient] : expression->terms) {
    Dim term = coefficient;
    for (const Atom* atom : monomial) term = term * substituted_atom(*atom, replace);
    sum = sum + term;
  }
  return sum;
}

double Dim::lower_bound() const { return is_too_large(*this) ? -INFINITY : bounds_of(*this).first; }
double Dim::upper_bound() const { return is_too_large(*this) ? INFINITY : bounds_of(*this).second; }

bool Dim::is_polynomial() const {
  const auto is_name = [](const Atom* atom) { return atom->kind == Atom::Kind::kName; };
  return std::ranges::all_of(terms_of(*this),
                             [&](const auto& term) { return std::ranges::all_of(term.first, is_name); });
}

Dim operator+(Dim a, Dim b) {
  if (a.is_fixed() && b.is_fixed()) return checked_sum(a.size(), b.size());
  Polynomial sum = terms_of(a);
  add_product(sum, {}, 1, terms_of(b));
  return dim_of(std::move(sum));
}

Dim operator-(Dim a, Dim b) {
  int64_t difference = 0;
  if (!a.is_fixed() || !b.is_fixed()) return a + b * -1;
  const bool overflows = __builtin_sub_overflow(a.size(), b.size(), &difference);
  return checked(overflows, a.size(), b.size(), difference);
}

Dim operator*(Dim a, Dim b) {
  if (a.is_fixed() && b.is_fixed()) return checked_product(a.size(), b.size());
  if (a == 1 || b == 1) return a == 1 ? b : a;
  Polynomial product;
  const Polynomial factor = terms_of(b);
  for (const auto& [monomial, coefficient] : terms_of(a)) add_product(product, monomial, coefficient, factor);
  return dim_of(std::move(product));
}

Dim operator/(Dim a, Dim b) {
  if (a.is_fixed() && b.is_fixed()) return floor_quotient(a.size(), b.size());
  if (is_too_large(a) || is_too_large(b) || b == 0) return kTooLarge;
  if (std::optional<Polynomial> quotient = exact_quotient(terms_of(a), terms_of(b)))
    return dim_of(*std::move(quotient));
  if (b.is_fixed()) return b.size() < 0 ? (0 - a) / (0 - b) : divided_by_number(a, b.size());

  // A free dimension that divides both cancels, as the batch does in (batch * length) / (2 * batch).
  const Polynomial divisor = terms_of(b);
  for (const Atom* atom : divisor.begin()->first) {
    const Polynomial factor = {{{atom}, 1}};
    std::optional<Polynomial> top = exact_quotient(terms_of(a), factor);
    std::optional<Polynomial> bottom = exact_quotient(divisor, factor);
    if (top && bottom) return dim_of(*std::move(top)) / dim_of(*std::move(bottom));
  }
  return quotient_atom(a, b);
}

Dim min(Dim a, Dim b) { return extremum(Atom::Kind::kMin, a, b); }
Dim max(Dim a, Dim b) { return extremum(Atom::Kind::kMax, a, b); }

}  // namespace lazuli
