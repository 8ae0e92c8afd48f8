//! Kernels as people write them: with headers, standard math, inline PTX and grid-wide barriers.

use std::path::PathBuf;
use std::process::Command;

use crate::support;

const JOB: &str = r#"
process = { events = 16, force = true }
source.type = "Csv"
source.files = ["rows.csv"]
outputs.o = { type = "Csv", file = "out.csv", products = ["k"] }
[modules.k]
type = "Kernel"
src = "source"
file = "gpu/k.cu"
kernel = "k"
args = [{ in = "x" }, { out = "r:f64" }, "rows"]
"#;
const MODES: [&str; 3] = ["device.submit=eager", "device.submit=graph", "device.batch=4"];

/// job/k.toml, whose kernel is job/gpu/k.cu. Commands run in other/.
struct Project(tempfile::TempDir);

impl Project {
    /// The kernel comes after `start`, and its `body` knows `x`, `r`, `n` and its index `i`.
    fn new(start: &str, body: &str) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write("job/k.toml", JOB);
        project.write(
            "job/gpu/k.cu",
            format!(
                "{start}\n__global__ void k(const double* x, double* r, unsigned n) {{\n\
                 unsigned i = blockIdx.x * blockDim.x + threadIdx.x;\n{body}\n}}"
            ),
        );
        project.write_events(&[1]);
        std::fs::create_dir(project.path("other")).unwrap();
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    /// Events with these numbers of rows. `x` is a row's index and a half.
    fn write_events(&self, sizes: &[usize]) {
        let events = (1..).zip(sizes);
        let rows =
            events.flat_map(|(event, &n)| (0..n).map(move |i| format!("{event},{i}.5,7,1\n")));
        self.write("job/rows.csv", "event,x,y,weight\n".to_owned() + &rows.collect::<String>());
    }

    /// The log, which is the error if the command failed.
    fn command(&self, line: &str) -> Result<String, String> {
        let mut command = support::beamfence();
        command.args(line.split(' ')).args(["../job/k.toml", "--verbose"]);
        command.current_dir(self.path("other")).env("BEAMFENCE_CACHE", self.path("cache"));
        let output = command.output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        if output.status.success() { Ok(log) } else { Err(log) }
    }

    /// With NVRTC. The host's compiler must come to the same verdict.
    fn compile(&self) -> Result<String, String> {
        let (for_gpu, for_cpu) =
            (self.command("check --compile sm_90"), self.command("check --backend cpu"));
        assert_eq!(for_gpu.is_ok(), for_cpu.is_ok(), "{for_gpu:?} {for_cpu:?}");
        for_gpu
    }

    /// The column `r` of all events.
    fn run(&self, mode: &str) -> Result<Vec<f64>, String> {
        self.run_on("cuda", mode)
    }

    fn run_on(&self, backend: &str, mode: &str) -> Result<Vec<f64>, String> {
        self.command(&format!("run --backend {backend} -t 4 -s 8 --set {mode}"))?;
        let table = std::fs::read_to_string(self.path("job/out.csv")).unwrap();
        let rows = table.lines().filter(|line| !line.starts_with('#')).skip(1);
        Ok(rows.map(|row| row.rsplit(',').next().unwrap().parse().unwrap()).collect())
    }
}

#[test]
fn headers_are_sought_beside_what_includes_them_and_the_cache_follows_them() {
    if !support::nvrtc() {
        return;
    }
    let start = "#include \"cuts.h\"\n#include \"parts/outer.h\"\n#include \"lib/listed.h\"
        #include <far.h>\n#include \"math.h\"\n#include \"parts/../parts/outer.h\"
        static_assert(CUT + INNER + NEAR_LISTED + FAR + OWN_MATH == 5, \"a wrong header\");";
    let project = Project::new(start, "");
    project
        .write("job/k.toml", format!("{JOB}headers = ['lib/listed.h']\noptions = ['-Iinclude']"));
    let outer =
        "\u{feff}#pragma once\r\n#include \"cuts.h\"\r\n#include \"outer.h\"\r\nstruct Once {};";
    project.write("job/gpu/parts/outer.h", outer);
    project.write("job/lib/listed.h", "\u{feff}// Old line ends.\r#include \"cuts.h\"\r");
    let headers = [
        ("gpu/cuts.h", "CUT"),
        ("gpu/parts/cuts.h", "INNER"),
        ("lib/cuts.h", "NEAR_LISTED"),
        ("include/far.h", "FAR"),
        ("gpu/math.h", "OWN_MATH"),
    ];
    for (file, name) in headers {
        project.write(&format!("job/{file}"), format!("#define {name} 1"));
        project.write(&format!("other/{file}"), "#error the working directory's");
    }
    project.write("other/cuts.h", "#error the working directory's");

    let is_compiled = || project.compile().unwrap().contains("compiling ../job/gpu/k.cu");
    assert!(is_compiled());
    for (file, name) in headers {
        project.write(&format!("job/{file}"), format!("#define {name} 2"));
        assert!(project.compile().unwrap_err().contains("a wrong header"), "{file}");
        project.write(&format!("job/{file}"), format!("#define {name} 1"));
    }
    assert!(!is_compiled());
}

#[test]
fn a_header_that_a_macro_names_is_read_each_time() {
    if !support::nvrtc() {
        return;
    }
    let start =
        "#define CUTS \"limits.h\"\n#include CUTS\nstatic_assert(CUT == 1, \"a wrong header\");";
    let project = Project::new(start, "");
    project.write("job/gpu/limits.h", "#define CUT 1");
    project.compile().unwrap();
    project.write("job/gpu/limits.h", "#define CUT 2");
    assert!(project.compile().unwrap_err().contains("a wrong header"));
}

/// Its source is two Parquet files with the same two rows. The second has no column but `x`.
fn with_files_that_differ() -> Project {
    let project = Project::new("", "if (i < n) r[i] = 2 * x[i];");
    project.write_events(&[2]);
    for (source, file) in [
        ("type = 'Csv', files = ['rows.csv']", "a.parquet"),
        ("type = 'Parquet', files = ['a.parquet'], columns = ['source_x']", "b.parquet"),
    ] {
        let output = format!("type = 'Parquet', file = '{file}', products = ['source']");
        project.write("job/k.toml", format!("source = {{ {source} }}\noutputs.o = {{ {output} }}"));
        project.command("run --backend cpu").unwrap();
    }
    let job = JOB.replace("source.type = \"Csv\"", "source.type = \"Parquet\"");
    project.write("job/k.toml", job.replace("\"rows.csv\"", "'a.parquet', 'b.parquet'"));
    project
}

#[test]
fn only_the_columns_that_its_arguments_name_must_be_in_every_file() {
    if !support::nvrtc() {
        return;
    }
    let project = with_files_that_differ();
    project.compile().unwrap();
    let other = "check --compile sm_90 --set modules.k.args=[{in='y'},{out='r:f64'},'rows']";
    let error = project.command(other).unwrap_err();
    assert!(error.contains("b.parquet") && error.contains("source_y"), "{error}");
}

#[test]
fn gpu_a_kernel_gets_the_columns_that_it_names_or_only_their_length() {
    if !support::gpu() {
        return;
    }
    let project = with_files_that_differ();
    for mode in MODES {
        assert_eq!(project.run(mode).unwrap(), [1.0, 3.0, 1.0, 3.0]);
    }
    project.write("job/gpu/k.cu", "__global__ void k(double* r, unsigned n) { r[n - 1] = n; }");
    assert_eq!(project.run("modules.k.args=[{out='r:f64'},'rows']").unwrap(), [0.0, 2.0, 0.0, 2.0]);

    // Here the table also has columns that only another module consumes.
    let project = Project::new("", "if (i < n) r[i] = 2 * x[i];");
    project.write("job/k.toml", JOB.replace("in = \"x\"", "in = \"y\""));
    let whole = "outputs.all={type='Csv',file='all.csv',products=['source']}";
    assert_eq!(project.run(whole).unwrap(), [14.0]);
}

const HEADERS: &str = "#include <algorithm>\n#include <cfloat>\n#include <climits>\n#include <cmath>
    #include <cstdint>\n#include <cstdlib>\n#include <limits>\n#include <numbers>\n#include <utility>\n";

fn constants() -> Vec<String> {
    let words = |text: &'static str| text.split_whitespace();
    let mut all: Vec<String> = words(
        "M_E M_LOG2E M_LOG10E M_LN2 M_LN10 M_PI M_PI_2 M_PI_4 M_1_PI M_2_PI M_2_SQRTPI M_SQRT2 M_SQRT1_2
         FLT_RADIX CHAR_BIT SCHAR_MIN SCHAR_MAX UCHAR_MAX SHRT_MIN SHRT_MAX USHRT_MAX INT_MIN INT_MAX
         UINT_MAX LONG_MIN LONG_MAX ULONG_MAX LLONG_MIN LLONG_MAX ULLONG_MAX INFINITY>FLT_MAX
         HUGE_VAL>DBL_MAX NAN!=NAN std::min(3,2) std::max({1.f,4.f,2.f}) std::clamp(7,1,5)",
    )
    .map(String::from)
    .collect();
    for name in words("MANT_DIG DIG MIN_EXP MAX_EXP MIN_10_EXP MAX_10_EXP EPSILON TRUE_MIN MIN MAX")
    {
        all.extend(["FLT", "DBL"].map(|kind| format!("{kind}_{name}")));
    }
    for name in
        words("e log2e log10e pi inv_pi inv_sqrtpi ln2 ln10 sqrt2 sqrt3 inv_sqrt3 egamma phi")
    {
        all.extend(["", "_v<float>"].map(|form| format!("std::numbers::{name}{form}")));
    }
    for kind in words("bool int8_t uint8_t short int unsigned long uint64_t float double") {
        let members = "min() max() lowest() epsilon() denorm_min() infinity()>1 digits digits10
            max_digits10 is_signed is_integer has_infinity";
        all.extend(words(members).map(|member| format!("std::numeric_limits<{kind}>::{member}")));
    }
    all
}

/// Calls with `d`, a `double`, `f`, a `float`, and `m`, an `int`.
fn calls() -> Vec<String> {
    let words = |text: &'static str| text.split_whitespace();
    let mut all: Vec<String> = words(
        "std::abs(-d) std::abs(-f) std::abs(-m) std::acosh(m+d) std::hypot(f,f,f) std::hypot(d,m,f)
         std::fma(f,f,f) std::fma(d,f,m) std::ldexp(m,3) std::scalbn(f,2) std::pow(d,2) pow(2,m) sqrt(m)
         atan2(f,d) std::isnan(NAN) std::isinf(-INFINITY) std::isless(f,m)
         std::fpclassify(f*1e-40f)==FP_SUBNORMAL std::isnormal(d) std::signbit(NAN) std::min(d,0.25)
         std::isnan(std::numeric_limits<double>::quiet_NaN())",
    )
    .map(String::from)
    .collect();
    for name in words(
        "acos asin asinh atan cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor ilogb lgamma llrint
         llround log log10 log1p log2 logb lrint lround nearbyint rint round sin sinh sqrt tan tanh tgamma
         trunc isfinite isinf isnan signbit",
    ) {
        all.extend(["d", "f", "m"].map(|x| format!("std::{name}({x})")));
    }
    for name in words("atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder") {
        all.extend(["f,f", "d,f", "m,d", "m,m"].map(|both| format!("std::{name}({both})")));
    }
    all
}

/// Declares the variables of [`calls`], from a half.
fn variables(half: &str) -> String {
    format!("double d = {half} + 0.125; float f = {half} + 0.25; int m = 2 * {half};")
}

/// The size and the value of each expression under the host's C++ library.
fn on_host(expressions: &[String]) -> Option<Vec<(usize, f64)>> {
    let folder = tempfile::tempdir().unwrap();
    let print = |it| format!("printf(\"%zu %.17e\\n\", sizeof({it}), double({it}));\n");
    let prints: String = expressions.iter().map(print).collect();
    let text =
        format!("{HEADERS}#include <cstdio>\nint main() {{ {}\n{prints} }}", variables("0.5"));
    std::fs::write(folder.path().join("a.cpp"), text).unwrap();
    let compiled = Command::new("g++").args(["-std=c++20", "a.cpp"]).current_dir(&folder).status();
    let Ok(status) = compiled else {
        support::skip("g++");
        return None;
    };
    assert!(status.success());
    let printed = Command::new(folder.path().join("a.out")).output().unwrap().stdout;
    let printed = String::from_utf8(printed).unwrap();
    let lines = printed.lines().map(|line| line.split_once(' ').unwrap());
    Some(lines.map(|(size, value)| (size.parse().unwrap(), value.parse().unwrap())).collect())
}

#[test]
fn standard_math_has_the_hosts_constants_and_types() {
    if !support::nvrtc() {
        return;
    }
    let (constants, calls) = (constants(), calls());
    let all = [&constants[..], &calls].concat();
    let Some(expected) = on_host(&all) else { return };
    let mut body = variables("x[0]");
    for (index, (it, (size, value))) in all.iter().zip(expected).enumerate() {
        body += &format!("static_assert(sizeof({it}) == {size});\n");
        if index < constants.len() {
            body += &format!("static_assert(double({it}) == {value:e});\n");
        }
    }
    Project::new(HEADERS, &body).compile().unwrap();
    Project::new("", "r[i] = std::max(std::sqrt(x[i]), M_PI);").compile().unwrap();
}

#[test]
fn gpu_standard_math_has_the_hosts_values() {
    if support::gpu() {
        standard_math_has_the_hosts_values("cuda", &MODES);
    }
}

#[test]
fn standard_math_has_the_hosts_values_on_the_cpu() {
    standard_math_has_the_hosts_values("cpu", &MODES[..1]);
}

fn standard_math_has_the_hosts_values(backend: &str, modes: &[&str]) {
    let calls = calls();
    let Some(expected) = on_host(&calls) else { return };
    let stores: String = calls.iter().map(|call| format!("*r++ = {call};\n")).collect();
    let project =
        Project::new(HEADERS, &format!("if (i > 0) return; {} {stores}", variables("x[0]")));
    project.write_events(&[calls.len()]);
    for mode in modes {
        let found = project.run_on(backend, mode).unwrap();
        assert_eq!(found.len(), calls.len());
        for ((call, (size, expected)), found) in calls.iter().zip(&expected).zip(found) {
            let allowed = expected.abs() * if *size == 4 { 1e-6 } else { 1e-14 };
            assert!((found - expected).abs() <= allowed, "{call} is {found}, not {expected}");
        }
    }
}

#[test]
fn gpu_kernels_see_their_own_grid_however_they_ask() {
    if !support::gpu() {
        return;
    }
    let sizes = [55 * 256, 300, 55 * 256 - 1, 1].repeat(4);
    let blocks = sizes.iter().flat_map(|&size: &usize| vec![size.div_ceil(256) as f64; size]);
    let expected: Vec<f64> = blocks.collect();
    for ask in [
        r#"asm("/* http://a.b */ mov.u32 %0, %%nctaid.x;" : "=r"(v));"#,
        r#"asm("/* } */ mov.u32 %0, %%nctaid.x;" : "=r"(v));"#,
        "v = gridDim.x;",
        "dim3 real = gridDim; { dim3 gridDim = dim3(2 * real.x); v = gridDim.x / 2; }",
    ] {
        let project = Project::new("", &format!("unsigned v; {ask} if (i < n) r[i] = v;"));
        project.write_events(&sizes);
        for mode in MODES {
            assert!(project.run(mode).unwrap() == expected, "{ask} with {mode}");
        }
    }
}

#[test]
fn gpu_a_grid_wide_barrier_holds_or_the_grid_is_refused() {
    if !support::gpu() {
        return;
    }
    // Each row takes the value that a thread of another block wrote.
    let body = "auto grid = cooperative_groups::this_grid();
        if (i < n) r[i] = x[i];
        grid.sync();
        double other = i < n ? r[n - 1 - i] : 0;
        grid.sync();
        if (i < n) r[i] = other;";
    let project = Project::new("#include <cooperative_groups.h>", body);
    let sizes = [14_000, 1, 30_000, 257].repeat(4);
    project.write_events(&sizes);
    let reversed = sizes.iter().flat_map(|&size| (0..size).rev().map(|row| row as f64 + 0.5));
    let expected: Vec<f64> = reversed.collect();
    for mode in MODES.into_iter().chain(["device.debug=true"]) {
        assert!(project.run(mode).unwrap() == expected, "{mode}");
    }
    project.write_events(&[1_000_000]);
    let error = project.run(MODES[0]).unwrap_err();
    assert!(
        error.contains("kernel `k` has a grid-wide barrier, so all its 3907 blocks"),
        "{error}"
    );
}
