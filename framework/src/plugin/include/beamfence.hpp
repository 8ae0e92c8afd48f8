// Modules for beamfence in C++17. The manual's page "Plug-ins" shows how to use this header.
#ifndef BEAMFENCE_HPP
#define BEAMFENCE_HPP

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <limits>
#include <list>
#include <memory>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "beamfence.h"
#include "beamfence_cuda.h"

/// `cudaStream_t` is a pointer to this.
struct CUstream_st;
/// Whatever hands out the stream or device memory calls this, so that code which is not recorded cannot get either.
extern "C" __attribute__((visibility("hidden"))) void beamfence_cuda_cpp_must_be_linked();
extern "C" __attribute__((visibility("hidden"), weak)) void beamfence_cuda_cpp_is_linked();

#ifdef __CUDACC__
#define BEAMFENCE_HOST_DEVICE __host__ __device__
#else
#define BEAMFENCE_HOST_DEVICE
#endif

namespace beamfence {

// ---- Errors and the log

/// What the framework's functions throw. Any other exception fails an event or a job in the same way.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// From a constructor, it points at that key in the file: `ParameterError("gain", "must not be 0")`.
class ParameterError : public Error {
 public:
  ParameterError(std::string key, const std::string& problem) : Error(problem), key_(std::move(key)) {}
  const std::string& key() const { return key_; }

 private:
  std::string key_;
};

namespace detail {

/// Set when the plug-in is loaded. It is visible so that the plug-in's other libraries share it.
__attribute__((visibility("default"))) inline const bf_host* host = nullptr;

inline bf_text text(std::string_view view) { return {view.data(), view.size()}; }
inline std::string string(bf_text text) { return {text.data, text.size}; }

inline void check(bf_failure failure) {
  if (failure) throw Error(failure);
}

inline std::string name_of(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : type.name();
}

/// Calls `report(parameter, problem)` for the exception that is being handled.
template <class Report>
void explain_exception(Report report) noexcept {
  try {
    throw;
  } catch (const ParameterError& error) {
    report(error.key(), error.what());
  } catch (const std::exception& error) {
    report("", *error.what() ? error.what() : "it threw a `" + name_of(typeid(error)) + "`");
  } catch (const std::string& message) {
    report("", message);
  } catch (const char* message) {
    report("", message ? message : "it threw a null pointer");
  } catch (...) {
    const std::type_info* type = abi::__cxa_current_exception_type();
    report("", type ? "it threw a `" + name_of(*type) + "`" : "it threw an exception of another language");
  }
}

/// Every function that the host calls has its body in this.
template <class Body>
void guard(bf_call* call, Body body) noexcept {
  try {
    body();
  } catch (...) {
    explain_exception([call](std::string_view key, std::string_view problem) { host->fail(call, text(key), text(problem)); });
  }
}

template <class T>
void destroy(void* pointer, bf_call* call) {
  guard(call, [pointer] { delete static_cast<T*>(pointer); });
}

/// Hands something that `new` made to the host.
template <class T>
bf_object own(T* pointer) {
  return {pointer, &destroy<T>};
}

template <uint32_t Level>
class Log {
 public:
  ~Log() { host->log(Level, text(line_.str())); }
  template <class T>
  Log& operator<<(const T& value) {
    line_ << value;
    return *this;
  }

 private:
  std::ostringstream line_;
};

/// Lets the framework make and open the classes below, and nobody else.
struct Access {
  template <class T, class... Args>
  static T make(Args&&... args) {
    return T(std::forward<Args>(args)...);
  }
  template <class Token>
  static uint64_t id(const Token& token) {
    return token.id_;
  }
};

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Ts>
inline constexpr bool is_a<Template<Ts...>, Template> = true;

}  // namespace detail

/// One line of the job's log: `LogWarning() << "only " << n << " hits";`.
using LogDebug = detail::Log<BF_DEBUG>;
using LogInfo = detail::Log<BF_INFO>;
using LogWarning = detail::Log<BF_WARNING>;
using LogError = detail::Log<BF_ERROR>;

// ---- Events' numbers

struct LumiId {
  uint32_t run, lumi;
};

struct EventId {
  uint32_t run, lumi;
  uint64_t event;
};

/// The luminosity blocks from `first` to `last`, both included.
struct Interval {
  LumiId first, last;
  static Interval always() { return {{0, 0}, {UINT32_MAX, UINT32_MAX}}; }
  static Interval run(uint32_t run) { return {{run, 0}, {run, UINT32_MAX}}; }
};

/// The numbers of a Rust module's `Rng`. It works with <random>'s distributions, and in a kernel.
class Rng {
 public:
  using result_type = uint64_t;
  BEAMFENCE_HOST_DEVICE explicit Rng(uint64_t key) : key_(key) {}
  BEAMFENCE_HOST_DEVICE static constexpr uint64_t min() { return 0; }
  BEAMFENCE_HOST_DEVICE static constexpr uint64_t max() { return UINT64_MAX; }
  BEAMFENCE_HOST_DEVICE uint64_t operator()() { return mix(key_ + ++drawn_ * step); }
  /// In [0, 1).
  BEAMFENCE_HOST_DEVICE double uniform() { return static_cast<double>((*this)() >> 11) / 9007199254740992.0; }
  /// An independent stream, for instance for one thread of a kernel.
  BEAMFENCE_HOST_DEVICE Rng split(uint64_t index) const { return Rng(mix((key_ + step) ^ mix(index))); }

 private:
  static constexpr uint64_t step = 0x9e3779b97f4a7c15;
  BEAMFENCE_HOST_DEVICE static uint64_t mix(uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }
  uint64_t key_, drawn_ = 0;
};

// ---- Parameters

/// A product's name: the label of its module, or `label:instance`.
class InputTag {
 public:
  InputTag() = default;
  InputTag(std::string text) : text_(std::move(text)) {}
  InputTag(const char* text) : text_(text) {}
  const std::string& str() const { return text_; }

 private:
  std::string text_;
};

/// What a struct of parameters names its members to, in `void describe(Parameters&)`.
///
/// A member is a `bool`, an integer, a `float`, a `double`, a `std::string`, an `InputTag`, a
/// `std::filesystem::path` of an input, another such struct, or a `std::vector` or `std::optional` of those.
class Parameters {
 public:
  class Key {
   public:
    /// Refuses a number, or a list's, outside these bounds. Both are allowed.
    template <class Least, class Most>
    void range(Least least, Most most) {
      if (!described_) return;
      bf_parameter* number = described_;
      while (number->kind == BF_LIST) number = const_cast<bf_parameter*>(number->inner);
      if (number->kind == BF_INTEGER) {
        number->least.integer = std::max(number->least.integer, clamp(std::ceil(static_cast<long double>(least))));
        number->most.integer = std::min(number->most.integer, clamp(std::floor(static_cast<long double>(most))));
      } else {
        number->least = scalar(static_cast<double>(least));
        number->most = scalar(static_cast<double>(most));
      }
    }

   private:
    friend class Parameters;
    explicit Key(bf_parameter* described) : described_(described) {}
    bf_parameter* described_;
  };

  /// A key that the configuration must give.
  template <class T>
  Key required(std::string_view name, T& member, std::string_view help) {
    return add(name, member, help, true);
  }

  /// A key whose default is the value that `member` starts with.
  template <class T>
  Key optional(std::string_view name, T& member, std::string_view help) {
    return add(name, member, help, false);
  }

 private:
  friend class Registry;
  using Path = std::filesystem::path;

  /// What a description points to.
  struct Storage {
    std::list<bf_parameter> parameters;
    std::list<std::vector<bf_value>> lists;
    std::list<std::string> texts;
    int depth = 0;
    bf_text keep(std::string_view text) { return detail::text(texts.emplace_back(text)); }
  };

  // `describe` runs once to describe the keys, and once for each instance to read them, in the same order.
  Parameters(Storage& storage, bf_parameter& keys) : storage_(&storage), last_(&keys.inner) {}
  Parameters(bf_call* call, const bf_value& keys) : call_(call), given_(keys) {}

  template <class T>
  Key add(std::string_view name, T& member, std::string_view help, bool is_required) {
    if (!storage_) {
      read(call_, read_ < given_.count ? given_.items[read_++] : bf_value{}, member);
      return Key(nullptr);
    }
    bf_parameter& key = describe(*storage_, member);
    key.name = storage_->keep(name);
    key.help = storage_->keep(help);
    key.is_required = is_required;
    if (!is_required) key.default_value = show(*storage_, member);
    *std::exchange(last_, &key.next) = &key;
    return Key(&key);
  }

  template <class T>
  static constexpr bool is_text = std::is_same_v<T, std::string> || std::is_same_v<T, InputTag> || std::is_same_v<T, Path>;

  template <class T>
  static int64_t clamp(T number) {
    const auto wide = static_cast<long double>(number);
    return wide >= INT64_MAX ? INT64_MAX : wide <= INT64_MIN ? INT64_MIN : static_cast<int64_t>(number);
  }

  template <class T>
  static bf_value scalar(T number) {
    bf_value value{};
    if constexpr (std::is_integral_v<T>) {
      value.kind = std::is_same_v<T, bool> ? BF_FLAG : BF_INTEGER;
      value.integer = clamp(number);
    } else {
      value.kind = std::is_same_v<T, float> ? BF_FLOAT : BF_DOUBLE;
      value.number = number;
    }
    return value;
  }

  template <class T>
  static bf_parameter& describe(Storage& storage, T& member) {
    if constexpr (detail::is_a<T, std::optional>) {
      typename T::value_type inner{};
      return describe(storage, inner);
    } else {
      bf_parameter& described = storage.parameters.emplace_back();
      described.size = sizeof described;
      if constexpr (std::is_arithmetic_v<T>) {
        described.kind = scalar(T{}).kind;
        if (described.kind == BF_INTEGER) {
          described.least = scalar(std::numeric_limits<T>::min());
          described.most = scalar(std::numeric_limits<T>::max());
        }
      } else if constexpr (is_text<T>) {
        described.kind = BF_STRING;
      } else if constexpr (detail::is_a<T, std::vector>) {
        typename T::value_type element{};
        described.kind = BF_LIST;
        described.inner = &describe(storage, element);
      } else {
        if (++storage.depth > 16) throw Error("`" + detail::name_of(typeid(T)) + "` nests its parameters over 16 deep");
        described.kind = BF_KEYS;
        Parameters keys(storage, described);
        member.describe(keys);
        --storage.depth;
      }
      return described;
    }
  }

  /// A default. A struct has none of its own, since its keys show theirs.
  template <class T>
  static bf_value show(Storage& storage, const T& member) {
    bf_value value{};
    if constexpr (std::is_arithmetic_v<T>) {
      value = scalar(member);
    } else if constexpr (is_text<T>) {
      value.kind = BF_STRING;
      if constexpr (std::is_same_v<T, InputTag>) value.text = storage.keep(member.str());
      else value.text = storage.keep(std::string(member));
    } else if constexpr (detail::is_a<T, std::optional>) {
      if (member) value = show(storage, *member);
    } else if constexpr (detail::is_a<T, std::vector>) {
      std::vector<bf_value>& items = storage.lists.emplace_back();
      for (const auto& item : member) items.push_back(show<typename T::value_type>(storage, item));
      value.kind = BF_LIST;
      value.items = items.data();
      value.count = items.size();
    }
    return value;
  }

  /// The host has checked `value`. A default is visited too, since it may hold a path.
  template <class T>
  static void read(bf_call* call, const bf_value& value, T& member) {
    const bool is_given = value.kind != BF_ABSENT;
    if constexpr (std::is_integral_v<T>) {
      if (is_given) member = static_cast<T>(value.integer);
    } else if constexpr (std::is_floating_point_v<T>) {
      if (is_given) member = static_cast<T>(value.number);
    } else if constexpr (is_text<T>) {
      if (is_given) member = detail::string(value.text);
      if constexpr (std::is_same_v<T, Path>) {
        if (member.empty()) return;
        bf_text resolved;
        detail::check(detail::host->path(call, detail::text(member.native()), &resolved));
        member = detail::string(resolved);
      }
    } else if constexpr (detail::is_a<T, std::optional>) {
      if (is_given) member = typename T::value_type{};
      if (member) read(call, value, *member);
    } else if constexpr (detail::is_a<T, std::vector>) {
      if (is_given) member = T(value.count);
      for (size_t i = 0; i < member.size(); ++i) {
        typename T::value_type item = std::move(member[i]);
        read(call, is_given ? value.items[i] : value, item);
        member[i] = std::move(item);
      }
    } else {
      Parameters keys(call, value);
      member.describe(keys);
    }
  }

  Storage* storage_ = nullptr;
  const bf_parameter** last_ = nullptr;
  bf_call* call_ = nullptr;
  bf_value given_{};
  size_t read_ = 0;
};

// ---- Tables

/// A table on the host with columns of these types, as the type of a token.
template <class... Columns>
struct Table {};

/// The same on the device.
template <class... Columns>
struct DeviceTable {};

/// A column on the host, or one row of a `Jagged`.
template <class T>
class Span {
 public:
  BEAMFENCE_HOST_DEVICE Span(T* data, size_t size) : data_(data), size_(size) {}
  BEAMFENCE_HOST_DEVICE T* data() const { return data_; }
  BEAMFENCE_HOST_DEVICE size_t size() const { return size_; }
  BEAMFENCE_HOST_DEVICE bool empty() const { return size_ == 0; }
  BEAMFENCE_HOST_DEVICE T* begin() const { return data_; }
  BEAMFENCE_HOST_DEVICE T* end() const { return data_ + size_; }
  BEAMFENCE_HOST_DEVICE T& operator[](size_t index) const { return data_[index]; }

 private:
  T* data_;
  size_t size_;
};

/// An input's column with a list in each row.
template <class T>
struct Jagged {
  using value_type = T;
  const uint32_t* offsets;
  const T* values;
  BEAMFENCE_HOST_DEVICE Span<const T> operator[](size_t row) const {
    return {values + offsets[row], offsets[row + 1] - offsets[row]};
  }
};

/// How many rows a device table has. Pass it to a kernel by value.
struct Rows {
  /// The most that there can be, which is what to size a grid by.
  unsigned capacity;
  /// The number in device memory, or null if there are `capacity`.
  const unsigned* count;

  /// On the host it throws if only the device knows.
  BEAMFENCE_HOST_DEVICE unsigned size() const {
#ifdef __CUDA_ARCH__
    return count && *count < capacity ? *count : capacity;
#else
    if (count) throw Error("only the device knows how many rows this table has; use `capacity` on the host");
    return capacity;
#endif
  }
};

/// A host table's columns, to unpack with `auto [x, y] = view;`.
template <class... Columns>
class TableView : public std::tuple<Columns...> {
 public:
  TableView(const bf_rows& rows, Columns... columns) : std::tuple<Columns...>(columns...), size_(rows.capacity) {}
  size_t size() const { return size_; }

 private:
  size_t size_;
};

/// A device table's columns, which unpack to pointers to device memory.
template <class... Columns>
class DeviceTableView : public std::tuple<Columns...> {
 public:
  DeviceTableView(const bf_rows& rows, Columns... columns)
      : std::tuple<Columns...>(columns...), rows_{static_cast<unsigned>(rows.capacity), rows.count} {}
  Rows rows() const { return rows_; }

 private:
  Rows rows_;
};

/// A new device table whose kernels count its rows.
template <class... Columns>
class CountedTableView : public DeviceTableView<Columns...> {
 public:
  using DeviceTableView<Columns...>::DeviceTableView;
  /// In device memory. It starts at zero.
  unsigned* count() const { return const_cast<unsigned*>(this->rows().count); }
};

namespace detail {

template <class T>
constexpr uint32_t element() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "a column holds bool, integers, float or double");
  constexpr uint32_t width = sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 1 : sizeof(T) == 4 ? 2 : 3;
  if constexpr (std::is_same_v<T, bool>) return BF_BOOL;
  else if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? BF_F32 : BF_F64;
  else return (std::is_signed_v<T> ? BF_I8 : BF_U8) + width;
}

template <class T>
bf_column_type column_type(std::string_view name) {
  if constexpr (is_a<T, Jagged>) return {text(name), element<typename T::value_type>(), true};
  else return {text(name), element<std::remove_const_t<T>>(), false};
}

template <bool IsOnDevice, class T>
auto column(const bf_column& column, [[maybe_unused]] size_t rows) {
  using Plain = std::remove_const_t<T>;
  if constexpr (is_a<Plain, Jagged>) return Plain{column.offsets, static_cast<const typename T::value_type*>(column.values)};
  else if constexpr (IsOnDevice) return static_cast<T*>(column.values);
  else return Span<T>(static_cast<T*>(column.values), rows);
}

/// Has `fill(rows, columns)` fill in a table, and gives its columns the types `Ts`.
template <template <class...> class View, bool IsOnDevice, class... Ts, class Fill, size_t... I>
auto view(bf_rows rows, Fill fill, std::index_sequence<I...>) {
  bf_column columns[sizeof...(Ts) + 1];
  check(fill(&rows, columns));
  return View<decltype(column<IsOnDevice, Ts>(columns[I], 0))...>(rows, column<IsOnDevice, Ts>(columns[I], rows.capacity)...);
}

template <class T>
bf_object_type object_type(std::string& name) {
  name = name_of(typeid(T));
  const bool is_local = name.find("(anonymous namespace)") != name.npos || name.find(")::") != name.npos;
  return {text(name), sizeof(T), is_local ? &typeid(T) : nullptr};
}

template <class T>
struct Type {};

/// Each calls `declare(product)`.
template <class T, size_t N, class Declare>
void describe_product(Type<T>, const std::array<std::string, N>&, Declare declare) {
  static_assert(N == 0, "only a table has column names; `produces_as` names a product");
  std::string name;
  declare(bf_product{sizeof(bf_product), BF_OBJECT, object_type<T>(name), nullptr, 0});
}

template <class... Ts, size_t N, class Declare>
void describe_table(uint32_t form, const std::array<std::string, N>& names, Declare declare) {
  static_assert(N == sizeof...(Ts), "give one name for each of the table's columns");
  [[maybe_unused]] auto name = names.begin();
  const bf_column_type columns[N + 1] = {column_type<Ts>(*name++)...};
  declare(bf_product{sizeof(bf_product), form, {}, columns, N});
}

template <class... Ts, size_t N, class Declare>
void describe_product(Type<Table<Ts...>>, const std::array<std::string, N>& names, Declare declare) {
  describe_table<Ts...>(BF_HOST_TABLE, names, declare);
}

template <class... Ts, size_t N, class Declare>
void describe_product(Type<DeviceTable<Ts...>>, const std::array<std::string, N>& names, Declare declare) {
  beamfence_cuda_cpp_must_be_linked();
  describe_table<Ts...>(BF_DEVICE_TABLE, names, declare);
}

}  // namespace detail

// ---- What a constructor declares

/// The right to get one product: a `Table`, a `DeviceTable`, or an object of any other type.
template <class T>
class GetToken {
 public:
  GetToken() = default;

 private:
  friend struct detail::Access;
  explicit GetToken(uint64_t id) : id_(id) {}
  uint64_t id_ = 0;
};

/// The right to put one product.
template <class T>
class PutToken {
 public:
  PutToken() = default;

 private:
  friend struct detail::Access;
  explicit PutToken(uint64_t id) : id_(id) {}
  uint64_t id_ = 0;
};

namespace detail {

/// Declares a product once it is known which type of token is wanted.
template <template <class> class Token, size_t N>
struct [[nodiscard]] Declaration {
  bf_call* call;
  decltype(bf_host::consumes) function;
  std::string name;
  std::array<std::string, N> columns;

  template <class T>
  operator Token<T>() const {
    uint64_t id = 0;
    describe_product(Type<T>{}, columns, [&](const bf_product& product) { check(function(call, text(name), &product, &id)); });
    return Access::make<Token<T>>(id);
  }
};

/// What the host lends for one call, and so is never copied.
class Context {
 public:
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// The `cudaStream_t` to launch on. In an event its commands are recorded, and elsewhere they have
  /// run when the call ends. Each instance has its own, and may keep it.
  CUstream_st* stream() const {
    beamfence_cuda_cpp_must_be_linked();
    void* stream;
    check(host->stream(call_, &stream));
    return static_cast<CUstream_st*>(stream);
  }

 protected:
  explicit Context(bf_call* call) : call_(call) {}
  bf_position position() const {
    bf_position position;
    check(host->position(call_, &position));
    return position;
  }
  bf_call* call_;
};

}  // namespace detail

/// A number that all instances of a module add to, and that the job's summary shows.
class Counter {
 public:
  void add(uint64_t amount) const { __atomic_fetch_add(number_, amount, __ATOMIC_RELAXED); }

 private:
  friend class Setup;
  explicit Counter(uint64_t* number) : number_(number) {}
  uint64_t* number_;
};

/// Where a constructor declares inputs and products. All instances must declare the same, in one order.
class Setup : public detail::Context {
 public:
  /// A `GetToken` for a product or a condition, with a name for each column of a table.
  /// Without `T`, the type is that of the token that the result initializes.
  template <class T = void, class... Names>
  auto consumes(const InputTag& tag, const Names&... columns) {
    return declare<GetToken, T>(detail::host->consumes, tag.str(), columns...);
  }

  /// Likewise a `PutToken`, for the product whose tag is the module's label.
  template <class T = void, class... Names>
  auto produces(const Names&... columns) {
    return produces_as<T>("", columns...);
  }

  /// The same for the product `label:instance`.
  template <class T = void, class... Names>
  auto produces_as(const std::string& instance, const Names&... columns) {
    return declare<PutToken, T>(detail::host->produces, instance, columns...);
  }

  /// What `make()` returns for the first instance, which all instances then use at once and which outlives them.
  template <class Make>
  auto& shared(Make make) {
    using T = std::decay_t<decltype(make())>;
    std::string name;
    const bf_object_type type = detail::object_type<T>(name);
    void* pointer;
    detail::check(detail::host->find_shared(call_, &type, &pointer));
    if (!pointer) {
      const bf_object made = detail::own(new T(make()));
      detail::check(detail::host->share(call_, &type, made));
      pointer = made.pointer;
    }
    return *static_cast<T*>(pointer);
  }

  Counter counter(std::string_view name) {
    uint64_t* number;
    detail::check(detail::host->counter(call_, detail::text(name), &number));
    return Counter(number);
  }

  /// The module's label in the configuration.
  std::string label() const { return ask(detail::host->label); }

  /// "cuda", "cpu" or "sim".
  std::string backend() const { return ask(detail::host->backend); }

  /// `process.seed`.
  uint64_t seed() const {
    uint64_t seed;
    detail::check(detail::host->seed(call_, &seed));
    return seed;
  }

 private:
  friend struct detail::Access;
  explicit Setup(bf_call* call) : Context(call) {}

  template <template <class> class Token, class T, class... Names>
  auto declare(decltype(bf_host::consumes) function, const std::string& name, const Names&... columns) {
    detail::Declaration<Token, sizeof...(Names)> declaration{call_, function, name, {std::string(columns)...}};
    if constexpr (std::is_void_v<T>) return declaration;
    else return declaration.operator Token<T>();
  }

  std::string ask(decltype(bf_host::label) function) const {
    bf_text answer;
    detail::check(function(call_, &answer));
    return detail::string(answer);
  }
};

// ---- Events

namespace detail {

template <class T, class Container>
void fill_column(Span<T> column, const Container& values) {
  std::transform(std::begin(values), std::end(values), column.begin(), [](auto value) {
    if constexpr (std::is_integral_v<T> && std::is_arithmetic_v<decltype(value)> && !std::is_same_v<T, decltype(value)>) {
      // It holds every 64-bit integer exactly.
      const auto wide = static_cast<long double>(value);
      if (!(wide >= std::numeric_limits<T>::min() && wide <= std::numeric_limits<T>::max() && wide == static_cast<T>(wide))) {
        throw Error("it put " + std::to_string(value) + " in a column of `" + name_of(typeid(T)) + "`, which cannot hold that");
      }
    }
    return static_cast<T>(value);
  });
}

/// Putting products. They count only if the module succeeds, and it may fill them until it returns.
class Putting : public Context {
 public:
  /// Makes an object in place. It is destroyed once the device work that can use it has ended.
  template <class T, class... Args>
  T& emplace(const PutToken<T>& token, Args&&... args) {
    static_assert(!is_a<T, Table> && !is_a<T, DeviceTable>, "a table is made with `make`");
    T* object;
    if constexpr (std::is_constructible_v<T, Args...>) object = new T(std::forward<Args>(args)...);
    else object = new T{std::forward<Args>(args)...};
    check(host->put_object(call_, Access::id(token), own(object)));
    return *object;
  }

  /// Moves or copies an object in.
  template <class T, class Value, std::enable_if_t<!is_a<T, Table> && std::is_convertible_v<Value, T>, int> = 0>
  void put(const PutToken<T>& token, Value&& value) {
    emplace(token, std::forward<Value>(value));
  }

  template <class T>
  void put(const PutToken<T>& token, std::unique_ptr<T> object) {
    if (!object) throw Error("it put a null pointer");
    check(host->put_object(call_, Access::id(token), own(object.release())));
  }

  /// A table of zeros, to fill in place.
  template <class... Ts>
  auto make(const PutToken<Table<Ts...>>& token, size_t rows) {
    return make_table<TableView, false, Ts...>(Access::id(token), {rows, nullptr}, false);
  }

  /// A table with a copy of each container, such as a `std::vector`, as a column. It throws if a number
  /// would change, other than by rounding to a `float` or a `double`.
  template <class... Ts, class... Containers>
  void put(const PutToken<Table<Ts...>>& token, const Containers&... columns) {
    static_assert(sizeof...(Ts) == sizeof...(Containers), "give one container for each of the table's columns");
    const size_t sizes[] = {std::size(columns)...};
    for (const size_t size : sizes) {
      if (size != sizes[0]) throw Error("it put columns of " + std::to_string(sizes[0]) + " and of " + std::to_string(size) + " rows");
    }
    const std::tuple<Span<Ts>...> table = make(token, sizes[0]);
    std::apply([&](auto... to) { (fill_column(to, columns), ...); }, table);
  }

 protected:
  using Context::Context;

  template <template <class...> class View, bool IsOnDevice, class... Ts>
  auto make_table(uint64_t token, bf_rows rows, bool is_counted) {
    const auto fill = [&](bf_rows* made, bf_column* columns) { return host->make_table(call_, token, is_counted, made, columns); };
    return view<View, IsOnDevice, Ts...>(rows, fill, std::index_sequence_for<Ts...>{});
  }
};

}  // namespace detail

/// One event, as a module sees it. Use it only in the call and on the thread that got it.
class Event : public detail::Putting {
 public:
  EventId id() const {
    const bf_position at = position();
    return {at.lumi.run, at.lumi.lumi, at.event};
  }

  /// The index of the EDM stream that carries it.
  unsigned stream_id() const { return static_cast<unsigned>(position().stream); }

  /// Numbers that depend only on the seed, the run, the event and the label. Each call starts them again.
  Rng rng() const {
    uint64_t key;
    detail::check(detail::host->rng_key(call_, &key));
    return Rng(key);
  }

  /// Whether an input is there. `get` throws if it is not.
  template <class T>
  bool has(const GetToken<T>& token) const {
    uint32_t is_there;
    detail::check(detail::host->has(call_, detail::Access::id(token), &is_there));
    return is_there;
  }

  template <class T>
  const T& get(const GetToken<T>& token) const {
    const void* object;
    detail::check(detail::host->get_object(call_, detail::Access::id(token), &object));
    return *static_cast<const T*>(object);
  }

  /// Its columns are valid until this module has ended for this event.
  template <class... Ts>
  auto get(const GetToken<Table<Ts...>>& token) const {
    return get_table<TableView, false, const Ts...>(detail::Access::id(token));
  }

  /// Its columns are valid until the event's device work has ended.
  template <class... Ts>
  auto get(const GetToken<DeviceTable<Ts...>>& token) const {
    return get_table<DeviceTableView, true, const Ts...>(detail::Access::id(token));
  }

  using Putting::make;

  /// A device table, not cleared.
  template <class... Ts>
  auto make(const PutToken<DeviceTable<Ts...>>& token, size_t rows) {
    return make_table<DeviceTableView, true, Ts...>(detail::Access::id(token), {rows, nullptr}, false);
  }

  /// The same, with the rows of a table that this module has got or made.
  template <class... Ts>
  auto make(const PutToken<DeviceTable<Ts...>>& token, Rows rows) {
    const bf_rows same{rows.capacity, const_cast<unsigned*>(rows.count)};
    return make_table<DeviceTableView, true, Ts...>(detail::Access::id(token), same, false);
  }

  /// The same, with as many rows as kernels leave in its `count()`.
  template <class... Ts>
  auto make_counted(const PutToken<DeviceTable<Ts...>>& token, size_t capacity) {
    return make_table<CountedTableView, true, Ts...>(detail::Access::id(token), {capacity, nullptr}, true);
  }

  /// Device memory for `count` values, not cleared. It is the event's until its device work has ended.
  /// It is static, so that an allocator deep in a module's code can call it.
  template <class T>
  static T* device_memory(size_t count) {
    return allocate<T>(count, BF_CUDA_EVENT_DEVICE);
  }

  /// Likewise pinned host memory, which copies and kernels reach without waiting.
  template <class T>
  static T* pinned_memory(size_t count) {
    return allocate<T>(count, BF_CUDA_EVENT_PINNED);
  }

  /// Has `work(stream)` called with a real stream, in its place among the event's commands, for a library
  /// such as cuBLAS. That is after this call has returned and on any thread, so capture locals by value.
  template <class Work>
  void with_real_stream(Work work) const {
    beamfence_cuda_cpp_must_be_linked();
    const auto run = [](void* data, void* stream) noexcept {
      try {
        (*static_cast<Work*>(data))(static_cast<CUstream_st*>(stream));
      } catch (...) {
        detail::explain_exception([](std::string_view, std::string_view problem) {
          detail::host->cuda->fail("`with_real_stream` failed:", std::string(problem).c_str());
        });
      }
    };
    const auto destroy = [](void* data) noexcept { delete static_cast<Work*>(data); };
    if (detail::host->cuda->defer(run, destroy, new Work(std::move(work))) != BF_CUDA_DONE) throw Error("it has no real stream");
  }

 protected:
  friend struct detail::Access;
  explicit Event(bf_call* call) : Putting(call) {}

 private:
  template <class T>
  static T* allocate(size_t count, int kind) {
    static_assert(alignof(T) <= 256, "memory is aligned to 256 bytes");
    beamfence_cuda_cpp_must_be_linked();
    const bf_cuda& cuda = *detail::host->cuda;
    const size_t bytes = count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
    void* address = nullptr;
    const int outcome = cuda.allocate(&address, bytes, kind, cuda.first_stream);
    // The host has the reason for a failure, and reports that in the place of this.
    if (outcome != BF_CUDA_DONE) throw Error(outcome == BF_CUDA_GO_ON ? "it asked for an event's memory outside an event" : "it got no memory");
    return static_cast<T*>(address);
  }

  template <template <class...> class View, bool IsOnDevice, class... Ts>
  auto get_table(uint64_t token) const {
    const auto fill = [&](bf_rows* rows, bf_column* columns) { return detail::host->get_table(call_, token, rows, columns); };
    return detail::view<View, IsOnDevice, Ts...>({}, fill, std::index_sequence_for<Ts...>{});
  }
};

namespace detail {

template <class T>
struct Delivery {
  /// Whoever takes it settles it.
  std::atomic<bf_promise*> promise{nullptr};
  std::shared_ptr<std::optional<T>> value = std::make_shared<std::optional<T>>();

  void fail(std::string_view problem) {
    const bf_text message = text(problem);
    if (bf_promise* open = promise.exchange(nullptr)) host->settle(open, &message);
  }
  ~Delivery() { fail("its promise was dropped without being fulfilled"); }
};

}  // namespace detail

/// The duty to deliver a value to a waiting module, from any thread. Only the first answer of all its
/// copies counts, and the module fails if there is none.
template <class T>
class Promise {
 public:
  void fulfil(T value) const {
    bf_promise* open = delivery_->promise.exchange(nullptr);
    if (!open) return;
    try {
      delivery_->value->emplace(std::move(value));
    } catch (...) {
      delivery_->promise = open;
      return fail(std::current_exception());
    }
    detail::host->settle(open, nullptr);
  }

  void fail(std::string_view problem) const { delivery_->fail(problem); }

  void fail(std::exception_ptr exception) const {
    if (!exception) return fail("its promise failed");
    try {
      std::rethrow_exception(exception);
    } catch (...) {
      detail::explain_exception([this](std::string_view, std::string_view problem) { fail(problem); });
    }
  }

 private:
  friend class Acquire;
  Promise() = default;
  std::shared_ptr<detail::Delivery<T>> delivery_ = std::make_shared<detail::Delivery<T>>();
};

/// A member of a module, in which `produce` finds what a promise has delivered.
template <class T>
class Pending {
 public:
  T take() {
    const auto value = std::move(value_);
    if (!value || !*value) throw Error("it took a value that no promise has delivered");
    return std::move(**value);
  }

 private:
  friend class Acquire;
  std::shared_ptr<std::optional<T>> value_;
};

/// One event, as `acquire` sees it. What it puts counts once `produce` has returned too.
class Acquire : public Event {
 public:
  /// The module goes on once this is fulfilled.
  template <class T>
  [[nodiscard]] Promise<T> promise(Pending<T>& result) {
    Promise<T> promise;
    bf_promise* open;
    detail::check(detail::host->promise(call_, &open));
    promise.delivery_->promise = open;
    result.value_ = promise.delivery_->value;
    return promise;
  }

 private:
  friend struct detail::Access;
  explicit Acquire(bf_call* call) : Event(call) {}
};

/// The context of a begin or end hook.
class Hook : public detail::Context {
 public:
  /// The index of this instance's EDM stream. A serial instance has none, nor has a source's that reads.
  std::optional<unsigned> stream_id() const {
    const int64_t stream = position().stream;
    return stream < 0 ? std::nullopt : std::optional(static_cast<unsigned>(stream));
  }

 private:
  friend struct detail::Access;
  explicit Hook(bf_call* call) : Context(call) {}
};

/// Where `Conditions` put their value.
class Condition : public detail::Putting {
 public:
  /// A luminosity block of the interval.
  LumiId at() const {
    const bf_lumi_id at = position().lumi;
    return {at.run, at.lumi};
  }

 private:
  friend struct detail::Access;
  explicit Condition(bf_call* call) : Putting(call) {}
};

// ---- The kinds of modules

/// A module's constructor takes `(const Params&, Setup&)` if it has a struct `Params`, and else `(Setup&)` or nothing.
class Module {
 public:
  /// Each stream has its own instance. Declare this as `true` for one in all, at which events take turns.
  static constexpr bool serial = false;

  virtual ~Module() = default;
  virtual void begin_job(Hook&) {}
  virtual void begin_run(uint32_t, Hook&) {}
  virtual void begin_lumi(LumiId, Hook&) {}
  virtual void end_lumi(LumiId, Hook&) {}
  virtual void end_run(uint32_t, Hook&) {}
  virtual void end_job(Hook&) {}
};

class Producer : public Module {
 public:
  virtual void produce(Event& event) = 0;
};

class Filter : public Module {
 public:
  /// Whether the event passes.
  virtual bool filter(Event& event) = 0;
};

class Analyzer : public Module {
 public:
  virtual void analyze(const Event& event) = 0;
};

/// Waits without holding a thread. The instance gets no other event between its two calls.
class ExternalWork : public Module {
 public:
  /// Starts device work, or makes promises.
  virtual void acquire(Acquire& event) = 0;
  /// Runs once those have ended.
  virtual void produce(Event& event) = 0;
};

/// `ExternalWork` that ends in a filter's decision.
class ExternalFilter : public Module {
 public:
  virtual void acquire(Acquire& event) = 0;
  virtual bool filter(Event& event) = 0;
};

/// One event as a source has read it. The framework numbers what the input does not.
template <class Item>
struct Record {
  Record(Item read) : item(std::move(read)) {}
  Record(Item read, EventId id) : item(std::move(read)), number(id.event), lumi(LumiId{id.run, id.lumi}) {}
  Item item;
  std::optional<uint64_t> number;
  std::optional<LumiId> lumi;
};

/// One instance only reads. Each stream has another, which turns items into products.
template <class Item>
class Source : public Module {
 public:
  using item_type = Item;
  /// Declare this as `true` if `read` goes on for ever.
  static constexpr bool endless = false;

  /// The next event, or nothing at the end. An exception ends the job.
  virtual std::optional<Record<Item>> read() = 0;
  /// Under replay it is called many times for one item, also at once.
  virtual void produce(const Item& item, Event& event) = 0;
};

/// Makes data that is valid for an interval. Its constructor declares one product, and its one instance
/// is called on several threads at once.
class Conditions {
 public:
  virtual ~Conditions() = default;
  /// The blocks around `at` that share its value.
  virtual Interval interval(LumiId at) const = 0;
  /// Puts the value: a table once, or an object once for each device.
  virtual void produce(Condition& condition) const = 0;
};

// ---- Listing the types

namespace detail {

struct NoParams {
  void describe(Parameters&) {}
};

template <class T>
typename T::Params params_of(int);
template <class T>
NoParams params_of(...);

/// A module with its parameters, which it may keep a reference to.
template <class T>
struct Instance {
  using Params = decltype(params_of<T>(0));

  Instance(Params read, Setup& setup) : params(std::move(read)), module(construct(params, setup)) {}

  static T construct([[maybe_unused]] const Params& params, [[maybe_unused]] Setup& setup) {
    if constexpr (!std::is_same_v<Params, NoParams>) return T(params, setup);
    else if constexpr (std::is_constructible_v<T, Setup&>) return T(setup);
    else return T();
  }

  /// Calls go through the base class, so that an override may be private.
  template <class Base>
  static Base& as(void* instance) {
    return static_cast<Instance*>(instance)->module;
  }

  Params params;
  T module;
};

template <class T>
constexpr uint32_t role() {
  if constexpr (std::is_base_of_v<Producer, T>) return BF_PRODUCER;
  else if constexpr (std::is_base_of_v<Filter, T>) return BF_FILTER;
  else if constexpr (std::is_base_of_v<Analyzer, T>) return BF_ANALYZER;
  else if constexpr (std::is_base_of_v<ExternalWork, T>) return BF_EXTERNAL_WORK;
  else if constexpr (std::is_base_of_v<ExternalFilter, T>) return BF_EXTERNAL_FILTER;
  else if constexpr (std::is_base_of_v<Conditions, T>) return BF_CONDITIONS;
  else {
    static_assert(std::is_base_of_v<Module, T>, "derive it from Producer, Filter or another kind of module");
    return BF_SOURCE;
  }
}

// `&T::HOOK` has the type of `Module`'s unless `T` overrides it, and cannot be named if it does so in private.
#define BEAMFENCE_HOOK_BIT(HOOK, WHICH)                                                                         \
  template <class T, std::enable_if_t<std::is_same_v<decltype(&T::HOOK), decltype(&Module::HOOK)>, int> = 0> \
  constexpr uint32_t HOOK##_bit(int) { return 0; }                                                              \
  template <class T>                                                                                            \
  constexpr uint32_t HOOK##_bit(long) { return 1u << WHICH; }
BEAMFENCE_HOOK_BIT(begin_job, BF_BEGIN_JOB)
BEAMFENCE_HOOK_BIT(begin_run, BF_BEGIN_RUN)
BEAMFENCE_HOOK_BIT(begin_lumi, BF_BEGIN_LUMI)
BEAMFENCE_HOOK_BIT(end_lumi, BF_END_LUMI)
BEAMFENCE_HOOK_BIT(end_run, BF_END_RUN)
BEAMFENCE_HOOK_BIT(end_job, BF_END_JOB)
#undef BEAMFENCE_HOOK_BIT

inline LumiId lumi_of(bf_call* call) {
  bf_position at;
  check(host->position(call, &at));
  return {at.lumi.run, at.lumi.lumi};
}

template <class T>
void call_hook(void* instance, bf_call* call, uint32_t which) {
  guard(call, [&] {
    Module& module = Instance<T>::template as<Module>(instance);
    Hook hook = Access::make<Hook>(call);
    const LumiId at = lumi_of(call);
    switch (which) {
      case BF_BEGIN_JOB: return module.begin_job(hook);
      case BF_BEGIN_RUN: return module.begin_run(at.run, hook);
      case BF_BEGIN_LUMI: return module.begin_lumi(at, hook);
      case BF_END_LUMI: return module.end_lumi(at, hook);
      case BF_END_RUN: return module.end_run(at.run, hook);
      case BF_END_JOB: return module.end_job(hook);
    }
  });
}

template <class T, class Base>
void call_acquire(void* instance, bf_call* call) {
  guard(call, [&] {
    Acquire event = Access::make<Acquire>(call);
    Instance<T>::template as<Base>(instance).acquire(event);
  });
}

template <class T>
uint32_t call_process(void* instance, bf_call* call, [[maybe_unused]] const void* item) {
  using I = Instance<T>;
  bool passes = true;
  guard(call, [&] {
    constexpr uint32_t kind = role<T>();
    auto event = Access::make<std::conditional_t<kind == BF_CONDITIONS, Condition, Event>>(call);
    if constexpr (kind == BF_PRODUCER) I::template as<Producer>(instance).produce(event);
    else if constexpr (kind == BF_FILTER) passes = I::template as<Filter>(instance).filter(event);
    else if constexpr (kind == BF_ANALYZER) I::template as<Analyzer>(instance).analyze(event);
    else if constexpr (kind == BF_EXTERNAL_WORK) I::template as<ExternalWork>(instance).produce(event);
    else if constexpr (kind == BF_EXTERNAL_FILTER) passes = I::template as<ExternalFilter>(instance).filter(event);
    else if constexpr (kind == BF_CONDITIONS) I::template as<Conditions>(instance).produce(event);
    else {
      using Item = typename T::item_type;
      I::template as<Source<Item>>(instance).produce(*static_cast<const Item*>(item), event);
    }
  });
  return passes;
}

template <class T>
void call_read(void* instance, bf_call* call, bf_record* record) {
  using Item = typename T::item_type;
  guard(call, [&] {
    std::optional<Record<Item>> read = Instance<T>::template as<Source<Item>>(instance).read();
    if (!read) return;
    record->item = own(new Item(std::move(read->item)));
    record->has_number = read->number.has_value();
    record->number = read->number.value_or(0);
    record->has_lumi = read->lumi.has_value();
    if (read->lumi) record->lumi = {read->lumi->run, read->lumi->lumi};
  });
}

template <class T>
void call_interval(void* instance, bf_call* call, bf_lumi_id* first, bf_lumi_id* last) {
  guard(call, [&] {
    const Interval interval = Instance<T>::template as<Conditions>(instance).interval(lumi_of(call));
    *first = {interval.first.run, interval.first.lumi};
    *last = {interval.last.run, interval.last.lumi};
  });
}

}  // namespace detail

/// The types that a plug-in offers: see BEAMFENCE_PLUGIN.
class Registry : public detail::Context {
 public:
  /// Makes `T` available as `type = "name"`. `beamfence modules` shows the help.
  template <class T>
  Registry& add(std::string_view name, std::string_view help = {}) {
    using namespace detail;
    Parameters::Storage storage;
    typename Instance<T>::Params defaults{};
    bf_parameter& parameters = Parameters::describe(storage, defaults);
    parameters.help = text(help);

    constexpr uint32_t kind = role<T>();
    bf_type type{};
    type.size = sizeof type;
    type.name = text(name);
    type.role = kind;
    type.parameters = &parameters;
    type.create = &create<T>;
    type.process = &call_process<T>;
    if constexpr (kind == BF_CONDITIONS) {
      type.interval = &call_interval<T>;
    } else {
      type.flags = T::serial ? BF_SERIAL : 0;
      type.hook = &call_hook<T>;
      type.hooks = begin_job_bit<T>(0) | begin_run_bit<T>(0) | begin_lumi_bit<T>(0) | end_lumi_bit<T>(0) |
                   end_run_bit<T>(0) | end_job_bit<T>(0);
    }
    if constexpr (kind == BF_EXTERNAL_WORK) type.acquire = &call_acquire<T, ExternalWork>;
    if constexpr (kind == BF_EXTERNAL_FILTER) type.acquire = &call_acquire<T, ExternalFilter>;
    if constexpr (kind == BF_SOURCE) {
      static_assert(!T::serial, "a source has an instance for each stream, and one that reads");
      type.flags = T::endless ? BF_ENDLESS : 0;
      type.read = &call_read<T>;
    }
    check(host->add_type(call_, &type));
    return *this;
  }

 private:
  friend struct detail::Access;
  explicit Registry(bf_call* call) : Context(call) {}

  template <class T>
  static void create(bf_call* call, const bf_value* given, bf_object* instance) {
    detail::guard(call, [&] {
      typename detail::Instance<T>::Params params{};
      Parameters::read(call, *given, params);
      Setup setup = detail::Access::make<Setup>(call);
      *instance = detail::own(new detail::Instance<T>(std::move(params), setup));
    });
  }
};

namespace detail {

template <void (*List)(Registry&)>
void load(const bf_host* table, bf_call* call) {
  // Another job may be reading it.
  if (host != table) host = table;
  guard(call, [call] {
    if (host->cuda->size < sizeof(bf_cuda)) throw Error("it was built with the headers of a later release of beamfence");
    if (beamfence_cuda_cpp_is_linked) host->cuda->begin_use();
    Registry registry = Access::make<Registry>(call);
    List(registry);
  });
}

}  // namespace detail
}  // namespace beamfence

namespace std {
template <class... Ts>
struct tuple_size<beamfence::TableView<Ts...>> : tuple_size<tuple<Ts...>> {};
template <class... Ts>
struct tuple_size<beamfence::DeviceTableView<Ts...>> : tuple_size<tuple<Ts...>> {};
template <class... Ts>
struct tuple_size<beamfence::CountedTableView<Ts...>> : tuple_size<tuple<Ts...>> {};
template <size_t I, class... Ts>
struct tuple_element<I, beamfence::TableView<Ts...>> : tuple_element<I, tuple<Ts...>> {};
template <size_t I, class... Ts>
struct tuple_element<I, beamfence::DeviceTableView<Ts...>> : tuple_element<I, tuple<Ts...>> {};
template <size_t I, class... Ts>
struct tuple_element<I, beamfence::CountedTableView<Ts...>> : tuple_element<I, tuple<Ts...>> {};
}  // namespace std

/// A plug-in's one entry, outside any namespace:
///
///     BEAMFENCE_PLUGIN(registry) { registry.add<Radius>("Radius", "Puts each hit's radius."); }
#define BEAMFENCE_PLUGIN(registry)                                                                              \
  static void beamfence_list_types(::beamfence::Registry&);                                                     \
  extern "C" __attribute__((visibility("default"))) const bf_plugin* beamfence_plugin() {                       \
    static const bf_plugin plugin{BF_INTERFACE, sizeof(bf_host), &::beamfence::detail::load<beamfence_list_types>}; \
    return &plugin;                                                                                             \
  }                                                                                                             \
  static void beamfence_list_types(::beamfence::Registry& registry)

#endif
