// Describes a kernel's parameters in a variable, whose value is then read from the PTX.
// Every name has a prefix, because the user's macros apply here too.
namespace bf_signature {
// The values of `Class` in mod.rs.
enum : unsigned { bf_const_pointer, bf_pointer, bf_float, bf_integer, bf_bool, bf_other };

template <class bf_T, class = void> struct bf_size { static constexpr unsigned bf_value = 0; };
template <class bf_T> struct bf_size<bf_T, decltype(void(sizeof(bf_T)))> {
  static constexpr unsigned bf_value = sizeof(bf_T);
};
template <> struct bf_size<void> { static constexpr unsigned bf_value = 0; };

template <unsigned bf_C, unsigned bf_P = 0> struct bf_is {
  static constexpr unsigned bf_class = bf_C, bf_pointee = bf_P;
};
template <class bf_T> struct bf_element : bf_is<bf_other> {};
template <> struct bf_element<float> : bf_is<bf_float> {};
template <> struct bf_element<double> : bf_is<bf_float> {};
template <> struct bf_element<int> : bf_is<bf_integer> {};
template <> struct bf_element<unsigned> : bf_is<bf_integer> {};
template <> struct bf_element<long> : bf_is<bf_integer> {};
template <> struct bf_element<unsigned long> : bf_is<bf_integer> {};
template <> struct bf_element<long long> : bf_is<bf_integer> {};
template <> struct bf_element<unsigned long long> : bf_is<bf_integer> {};

template <class bf_T> struct bf_param : bf_is<__is_class(bf_T) || __is_union(bf_T) ? bf_other : bf_integer> {};
template <> struct bf_param<float> : bf_is<bf_float> {};
template <> struct bf_param<double> : bf_is<bf_float> {};
template <> struct bf_param<bool> : bf_is<bf_bool> {};
// A pointer has the class of what it points to in the second byte of its own.
template <class bf_T, unsigned bf_C> using bf_to = bf_is<bf_C | bf_element<bf_T>::bf_class << 8, bf_size<bf_T>::bf_value>;
template <class bf_T> struct bf_param<bf_T*> : bf_to<bf_T, bf_pointer> {};
template <class bf_T> struct bf_param<const bf_T*> : bf_to<bf_T, bf_const_pointer> {};
template <class bf_T> struct bf_param<bf_T&> {
  static_assert(sizeof(bf_T*) == 0, "a kernel cannot take a reference: pass a pointer or a value");
};

template <class... bf_A> constexpr unsigned bf_trivial = (__is_trivially_copyable(bf_A) && ...);

struct bf_entry { unsigned bf_class, bf_bytes, bf_align, bf_pointee; };
template <class bf_K> struct bf_describe;
template <class... bf_A> struct bf_describe<void (*)(bf_A...)> {
  // The last entry is about all parameters. Its ones keep PTX from leaving out trailing zeros.
  bf_entry bf_entries[sizeof...(bf_A) + 1] = {
      {bf_param<bf_A>::bf_class, sizeof(bf_A), alignof(bf_A), bf_param<bf_A>::bf_pointee}...,
      {bf_trivial<bf_A...>, 1, 1, 1}};
};
template <class... bf_A> struct bf_describe<void (*)(bf_A...) noexcept> : bf_describe<void (*)(bf_A...)> {};
}
