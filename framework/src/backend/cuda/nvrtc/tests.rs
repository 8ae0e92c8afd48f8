//! Wrapping, with the real compiler.

use beamfence_build::image::Class::*;

use super::*;

fn unit(text: &str) -> Unit {
    let headers = vec![("size.cuh".into(), "\u{feff}constexpr int size = SIZE;".into())];
    let (text, options) = (text.to_owned().into(), vec!["-DSIZE=3".into(), "-DREAL=float".into()]);
    Unit { name: "test.cu".into(), text, headers, options, prebuilt: None }
}

fn target(arch: u32, debug: bool) -> Target {
    Target { arch, driver: None, debug }
}

fn available() -> bool {
    let missing = version(Some(90), None).err();
    assert!(missing.is_none() || std::env::var_os("CI").is_none(), "CI must have NVRTC");
    missing.inspect(|why| eprintln!("skipped: {why}")).is_none()
}

fn build(text: &str, kernels: &[&str], debug: bool) -> Result<Image> {
    let kernels: Vec<String> = kernels.iter().map(|name| name.to_string()).collect();
    Nvrtc::new(&unit(text), target(90, debug))?.build(&kernels)
}

/// Each kernel's refusal must hold the text beside it; an empty text means that it is wrapped.
fn expect(text: &str, outcomes: &[(&str, &str)]) -> Image {
    let names: Vec<&str> = outcomes.iter().map(|outcome| outcome.0).collect();
    let image = build(text, &names, false).unwrap();
    for (kernel, (name, refusal)) in image.kernels.iter().zip(outcomes) {
        match &kernel.replay {
            Ok(_) => assert!(refusal.is_empty(), "{name} was wrapped"),
            Err(why) => assert!(!refusal.is_empty() && why.contains(refusal), "{name}: {why}"),
        }
    }
    image
}

#[test]
fn parameters_and_symbols_come_from_the_compiler() {
    if !available() {
        return;
    }
    let text = "#include <cstdint>\n#include \"size.cuh\"\n
        struct Padded { char a; double b[size]; }; struct Opaque; enum class Mode : short { on };
        namespace n { template <int N, class U> __global__ void fit(const U* __restrict__ a, void* b,
            bool c, Mode d, const __grid_constant__ Padded e, std::uint64_t f, REAL g, Opaque* h, int8_t i) {} }
        extern \"C\" __global__ void none() {}
        static __global__ void hidden(const void*) {} // no line break";
    let image =
        expect(text, &[("n::fit<4, double>", ""), ("none", ""), ("hidden", ""), ("none", "")]);
    let fit = &image.kernels[0];
    let params: Vec<_> =
        fit.params.iter().map(|p| (p.class, p.size, p.align, p.pointee_size)).collect();
    let pointers = [(ConstPointer, 8, 8, 8), (Pointer, 8, 8, 0)];
    let values = [(Bool, 1, 1, 0), (Integer, 2, 2, 0), (Other, 32, 8, 0), (Integer, 8, 8, 0)];
    let rest = [(Float, 4, 4, 0), (Pointer, 8, 8, 0), (Integer, 1, 1, 0)];
    assert_eq!(params, [&pointers[..], &values, &rest].concat());
    assert_eq!([fit.params[0].pointee, fit.params[1].pointee], [Float, Other]);
    assert!(fit.symbol.starts_with("_ZN1n3fitILi4Ed"));
    assert_eq!(fit.replay.as_ref().unwrap().symbol, "n_fit_4_double_replay");
    assert_eq!((&*image.kernels[1].symbol, image.kernels[1].params.len()), ("none", 0));
    assert_eq!(image.wrapped.len(), 1);
}

/// The PTX of the wrapped entries.
fn wrapped_ptx(text: &str, kernels: &[String]) -> String {
    struct Spy<'a>(Nvrtc<'a>, std::cell::RefCell<String>);
    impl Compiler for Spy<'_> {
        fn compile(&self, text: &str, kernels: &[String]) -> Result<Compiled, String> {
            self.0
                .compile(text, kernels)
                .inspect(|compiled| drop(self.1.replace(compiled.ptx.clone())))
        }
    }
    let source = unit(text);
    let spy = Spy(Nvrtc::new(&source, target(90, false)).unwrap(), String::new().into());
    let image = image::build(&spy, "test.cu", text, kernels).unwrap();
    assert!(image.kernels.iter().all(|kernel| kernel.replay.is_ok()));
    spy.1.into_inner()
}

#[test]
fn a_variable_with_the_name_of_a_built_in_one_keeps_its_value() {
    if !available() {
        return;
    }
    for body in [
        "dim3 gridDim = dim3(12345); *o = gridDim.x;",
        "dim3 gridDim; gridDim = dim3(12345); *o = gridDim.x;",
        "uint3 blockIdx = make_uint3(12345, 0, 0); *o = blockIdx.x;",
    ] {
        let ptx =
            wrapped_ptx(&format!("__global__ void k(unsigned* o) {{ {body} }}"), &["k".into()]);
        assert!(ptx.contains("12345"), "{body}");
    }
}

#[test]
fn the_entry_keeps_launch_bounds_and_reads_arguments_at_their_offsets() {
    if !available() {
        return;
    }
    let ptx = wrapped_ptx(
        "__global__ void __launch_bounds__(SIZE * 64, 2) k(char a, double* b, short c, float4 d) {
             b[blockIdx.y] = a + c + d.w; }
         __global__ void __maxnreg__(40) r(int* a) { *a = 1; }",
        &["k".into(), "r".into()],
    );
    for part in [
        ".maxntid 192",
        ".minnctapersm 2",
        ".maxnreg 40",
        ", 16;",
        ", 24;",
        ", 32;",
        "st.global.f64",
    ] {
        assert!(ptx.contains(part), "no `{part}` in {ptx}");
    }
    assert!(ptx.contains("+60]") || ptx.contains("+48]"), "{ptx}");
    assert!(!ptx.contains(".shared") && !ptx.contains("bar.sync"), "{ptx}");
}

#[test]
fn kernels_that_would_behave_differently_are_refused() {
    if !available() {
        return;
    }
    let text = r#"
        __device__ __noinline__ unsigned real() { unsigned x; asm("mov.u32 %0, %%nctaid.x;" : "=r"(x)); return x; }
        __device__ int zero, one = 1, steps[3] = {1, 2, 3};
        __device__ const int table[4] = {4, 3, 2, 1};
        __constant__ int constants[2] = {5, 6};
        struct alignas(32) Wide { int x; };
        __global__ void hidden(unsigned* o) { *o = real(); }
        __global__ void unset(int* o) { *o = zero; }
        __global__ void counts(int* o) { *o = atomicAdd(&one, 1); }
        __global__ void reads(int* o) { *o = steps[*o]; }
        __global__ void writes(int* o) { steps[*o] = 0; }
        __global__ void local(int* o) { static int calls = 1; *o = calls++; }
        __global__ void tables(float* o) { *o = table[int(*o)] + constants[int(*o)] + sinf(*o) + cos(double(*o)); printf("%f", *o); }
        __global__ void wide(Wide w, int* o) { *o = w.x; }
        __global__ void __cluster_dims__(2, 1, 1) clustered(int* o) { *o = 1; }
        __global__ void indirect(int (*f)(), int* o) { *o = f(); }
        #undef blockIdx
        __global__ void undefined(unsigned* o) { *o = blockIdx.y; }"#;
    let outcomes = [
        ("hidden", "%nctaid.x"),
        ("unset", "`zero`"),
        ("counts", "`one`"),
        ("reads", "`steps`"),
        ("local", "calls"),
        ("tables", ""),
        ("wide", "aligned"),
        ("clustered", "clusters"),
        ("indirect", "function pointers"),
        ("undefined", "%ctaid.y"),
    ];
    expect(text, &outcomes);
}

#[test]
fn inline_ptx_and_parameters_hide_nothing_from_the_check() {
    if !available() {
        return;
    }
    let text = r#"
        __global__ void link(unsigned* o) { asm("/* http://a.b */ mov.u32 %0, %%nctaid.x;" : "=r"(*o)); }
        __global__ void brace(unsigned* o) { asm("/* } */ mov.u32 %0, %%nctaid.x;" : "=r"(*o)); }
        __global__ void marked(unsigned* o) { asm("mov.u32 %0, %%ctaid.x; // bf_own" : "=r"(*o)); }
        __global__ void located(unsigned* o) { asm(".loc 1 1 1 mov.u32 %0, %%nctaid.x;" : "=r"(*o)); }
        __global__ void mentions(unsigned* o) { asm("/* %%ctaid.x { */ mov.u32 %0, %%tid.x;" : "=r"(*o)); }
        __global__ void counts(unsigned* o) { asm("{ .global .u32 n; atom.global.add.u32 %0, [n], 1; }" : "=r"(*o)); }
        struct Copied { int x; Copied(const Copied& other) : x(other.x + 1) {} };
        struct Cleared { int* x; ~Cleared() { *x = 0; } };
        __global__ void copied(int* o, Copied c) { *o = c.x; }
        __global__ void cleared(Cleared c) { *c.x = 1; }
        __global__ void shares(const __grid_constant__ int4 a, const int4** o) { *o = &a; }"#;
    let outcomes = [
        ("link", "%nctaid.x"),
        ("brace", "%nctaid.x"),
        ("marked", "%ctaid.x"),
        ("located", "%nctaid.x"),
        ("mentions", ""),
        ("counts", "keeps state"),
        ("copied", "copy constructor"),
        ("cleared", "destructor"),
        ("shares", "__grid_constant__"),
    ];
    expect(text, &outcomes);
}

#[test]
fn a_kernel_that_needs_another_route_leaves_its_neighbours_alone() {
    if !available() {
        return;
    }
    let text = "__device__ __noinline__ unsigned block() { return blockIdx.x + gridDim.y; }
        __global__ void calls(unsigned* o) { *o = block(); }
        __global__ void simple(unsigned* o) { *o = blockIdx.x; }
        __attribute__((global)) void spelled(unsigned* o) { *o = 1; }";
    let image = expect(text, &[("calls", ""), ("simple", ""), ("spelled", "`__global__` macro")]);
    assert_eq!(image.wrapped.len(), 2);
    expect("inline __global__ void k(int* o) { *o = blockIdx.x; }", &[("k", "")]);
    expect(
        "__global__ void k(int* o) { dim3 gridDim(*o); *o = gridDim.x + ::blockIdx.x; }",
        &[("k", "")],
    );
}

#[test]
fn block_groups_are_wrapped_and_grid_groups_are_not() {
    if !available() {
        return;
    }
    if toolkit_headers(search::find(Some(90), None).unwrap()).is_empty() {
        return eprintln!("skipped: no cooperative_groups.h");
    }
    let text = "#include <cstdint>\n#include <cooperative_groups.h>\n#include <cooperative_groups/reduce.h>
        namespace cg = cooperative_groups;
        __global__ void tiles(int* o) {
            auto block = cg::this_thread_block();
            block.sync();
            o[block.group_index().x] = cg::reduce(cg::tiled_partition<32>(block), *o, cg::plus<int>());
        }
        __global__ void whole(int* o) { cg::this_grid().sync(); }
        __device__ __noinline__ void wait(cg::grid_group grid) { grid.barrier_wait(grid.barrier_arrive()); }
        __global__ void halves(int* o) { wait(cg::this_grid()); }
        __global__ void ranks(int* o) { atomicAdd(o, cg::this_grid().thread_rank()); }";
    let image = expect(text, &[("tiles", ""), ("whole", "barrier"), ("halves", "barrier")]);
    let cooperative: Vec<_> = image.kernels.iter().map(|kernel| kernel.cooperative).collect();
    assert_eq!(cooperative, [false, true, true]);
    assert!(!build(text, &["ranks"], false).unwrap().kernels[0].cooperative);
}

#[test]
fn asserts_are_compiled_only_for_debugging() {
    if !available() {
        return;
    }
    let text = "#include <cassert>\n__global__ void k(int* o) { assert(*o == 12345); }";
    for debug in [false, true] {
        let image = build(text, &["k"], debug).unwrap();
        assert_eq!(image.plain.windows(11).any(|bytes| bytes == b"*o == 12345"), debug);
        assert!(image.kernels[0].replay.is_ok());
    }
}

#[test]
fn errors_name_the_line_or_the_kernel() {
    if !available() {
        return;
    }
    let good = "__device__ void helper() {}\ntemplate <int N> __global__ void k(int*) { static_assert(N); }";
    for (text, name, message) in [
        ("\n\n__global__ void k() { oops; }", "k", "test.cu(3): error"),
        ("#include <vector>", "k", "beamfence-build"),
        ("__global__ void k(int& a) {}", "k", "cannot take a reference"),
        ("\0", "k", "zero byte"),
        (good, "q", "has no kernel `q`"),
        (good, "k", "has no kernel `k`"),
        (good, "k<0>", "test.cu(2): error"),
        (good, "helper", "__global__"),
        (good, "", "not the name of a kernel"),
    ] {
        let error = build(text, &[name], false).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn the_cache_key_covers_every_input() {
    if !available() {
        return;
    }
    let key = |source: &Unit, arch, debug, name: &str| {
        Nvrtc::new(source, target(arch, debug)).unwrap().key(&[name.into()])
    };
    let (base, mut header, mut option) = (unit("a"), unit("a"), unit("a"));
    header.headers[0].1 = "other".into();
    option.options.pop();
    let sources = [&base, &header, &option, &unit("b")].map(|source| key(source, 90, false, "k"));
    let others =
        [key(&base, 80, false, "k"), key(&base, 90, true, "k"), key(&base, 90, false, "q")];
    assert_eq!(sources.iter().chain(&others).collect::<std::collections::HashSet<_>>().len(), 7);
}

#[test]
fn a_source_whose_headers_only_a_preprocessor_can_tell_is_not_cached() {
    for (text, is_complete) in [
        ("#include \"size.cuh\"\n # include <cstdint> // #include X\n// #include Y", true),
        ("int included, include;", true),
        ("#include HEADER", false),
        ("/* a */ #include \"a.h\"", false),
        ("# /* a */ include \"a.h\"", false),
        ("#inc\\\nlude \"a.h\"", false),
        ("#include \\\r\n \"a.h\"", false),
        ("%:include \"a.h\"", false),
        ("#if __has_include(\"a.h\")\n#endif", false),
    ] {
        assert_eq!(Sources::of(&unit(text)).is_complete, is_complete, "{text}");
    }
    for option in ["--pre-include=a.h", "-include"] {
        assert!(!Sources::of(&Unit { options: vec![option.into()], ..unit("") }).is_complete);
    }
}

#[test]
fn embedded_headers_are_found_beside_what_includes_them() {
    if !available() {
        return;
    }
    let headers = [
        ("gpu/parts/a.h", "#pragma once\n#include \"b.h\"\nconstexpr int a = b;"),
        ("gpu/parts/b.h", "constexpr int b = 2;"),
        ("b.h", "#error"),
    ];
    let text = "#include \"parts/a.h\"\n#include \"./parts/../parts/a.h\"
        static_assert(a == 2); __global__ void k() {}";
    let headers = headers.map(|(name, text)| (name.into(), text.into())).into();
    let source = Unit { name: "gpu/k.cu".into(), headers, ..unit(text) };
    Nvrtc::new(&source, target(90, false)).unwrap().build(&["k".into()]).unwrap();
}

#[test]
fn a_source_may_bring_its_own_math_or_the_toolkits() {
    if !available() {
        return;
    }
    let mut starts = vec![
        "#include <cmath>\nconstexpr double M_PI = 3; namespace std { double sqrt(double x) { return x; } }",
        "#define M_PI 3.14\n#define FLT_MAX 1e38f",
        "#include <math.h>\n#include <algorithm>\nusing namespace std; double f() { return max(1, 2) * pow(2, 0.5f) + isnan(1) + isnan(1.f); }",
        "#define T 1\n#define R 2\n#define x 3\n#include <cmath>\n#include <limits>\n#include <numbers>",
    ];
    if !toolkit_headers(search::find(Some(90), None).unwrap()).is_empty() {
        starts
            .push("#include <cuda/std/cmath>\n#include <cuda/std/limits>\n#include <cuda_fp16.h>");
        starts.push("#include <climits>\n#include <cuda/std/cfloat>\n#include <cuda/std/utility>");
    }
    for start in starts {
        let text = format!("{start}\n__global__ void k(double* o) {{ *o = std::sqrt(M_PI); }}");
        expect(&text, &[("k", "")]);
    }
}
